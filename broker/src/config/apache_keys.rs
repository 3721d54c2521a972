//! The keys of Apache RocketMQ 4.9.8 and 5.5.0 that have no effect here, so that they do not look misspelt.

use gantry_daemon::config::Foreign;

pub(super) const FOREIGN: &[Foreign] = &[
    Foreign::ignored("brokers and nameservers know each other by haSecretFile", "innerClientAuthenticationCredentials"),
    Foreign::ignored("name the plain_acl.yml in aclFile, and it is read as it is", "migrateAuthFromV1Enabled"),
    Foreign::ignored("with ACL on, every request is checked", "authenticationWhitelist authorizationWhitelist"),
    Foreign::ignored(
        "users and policies are kept in the log, and each request is checked against the latest",
        "authenticationProvider authenticationMetadataProvider authenticationStrategy authorizationProvider
         authorizationMetadataProvider authorizationStrategy authConfigPath",
    ),
    Foreign::refused_when_on("tls.server.mode turns TLS on, for connections in both directions", "useTLS"),
    Foreign::refused_when_on(
        "Gantry elects masters through a Kubernetes Lease (electionLease), and otherwise has fixed roles",
        "enableDLegerCommitLog enableControllerMode",
    ),
    Foreign::ignored(
        "as in Apache 4.9, brokerRole alone decides: a SYNC_MASTER waits for one slave, an ASYNC_MASTER for none",
        "totalReplicas inSyncReplicas minInSyncReplicas allAckInSyncStateSet enableAutoInSyncReplicas",
    ),
    Foreign::ignored(
        "the whole store is kept under storePathRootDir",
        "storePathCommitLog storePathConsumeQueue storePathIndex storeCheckpoint abortFile",
    ),
    Foreign::ignored("files are deleted as they expire, at any hour", "deleteWhen"),
    Foreign::ignored(
        "diskMaxUsedSpaceRatio and diskReservedBytes say what happens as the disk fills",
        "diskSpaceWarningLevelRatio diskSpaceCleanForciblyRatio",
    ),
    Foreign::ignored("the names in namesrvAddr are always looked up again", "fetchNamesrvAddrByDnsLookup"),
    Foreign::ignored("set namesrvAddressServer to the server's URL instead", "fetchNamesrvAddrByAddressServer"),
    Foreign::ignored("timers are always on, and are kept to the millisecond", "timerWheelEnable timerPrecisionMs"),
    Foreign::ignored("offsets are always reset in the broker", "useServerSideResetOffset"),
    Foreign::ignored(
        "enableCalcFilterBitMap is enough, and a bitmap always has 64 bits",
        "enableConsumeQueueExt bitMapLengthConsumeQueueExt expectConsumerNumUseFilter maxErrorRateOfBloomFilter",
    ),
    Foreign::jvm_only(JVM_ONLY),
    Foreign::unsupported(UNSUPPORTED),
];

const JVM_ONLY: &str = "
    ackMessageThreadPoolNums ackThreadPoolQueueCapacity adminBrokerThreadPoolNums adminBrokerThreadPoolQueueCapacity
    batchDispatchRequestThreadPoolNums brokerFastFailureEnable cleanSwapedMapInterval clientAsyncSemaphoreValue
    clientCallbackExecutorThreads clientCloseSocketIfTimeout clientManagerThreadPoolQueueCapacity
    clientManageThreadPoolNums clientOnewaySemaphoreValue clientPooledByteBufAllocatorEnable clientSocketRcvBufSize
    clientSocketSndBufSize clientWorkerThreads commitCommitLogLeastPages commitCommitLogThoroughInterval
    commitIntervalCommitLog commitLogForceSwapMapInterval commitLogSwapMapInterval commitLogSwapMapReserveFileNum
    compactionThreadNum consumerManagerThreadPoolQueueCapacity consumerManageThreadPoolNums debugLockEnable
    destroyMapedFileIntervalForcibly disableCallbackExecutor disableNettyWorkerGroup dispatchCqThreads
    endTransactionPoolQueueCapacity endTransactionThreadPoolNums fastFailIfNoBufferInStorePool flushCommitLogLeastPages
    flushCommitLogThoroughInterval flushConsumeQueueLeastPages flushConsumeQueueThoroughInterval
    flushLeastPagesWhenWarmMapedFile heartbeatThreadPoolNums heartbeatThreadPoolQueueCapacity
    litePullMessageThreadPoolNums litePullThreadPoolQueueCapacity loadBalanceProcessorThreadPoolNums
    loadBalanceThreadPoolQueueCapacity logicQueueForceSwapMapInterval logicQueueSwapMapInterval
    logicQueueSwapMapReserveFileNum mappedFileSwapEnable osPageCacheBusyTimeOutMills processReplyMessageThreadPoolNums
    pullMessageThreadPoolNums pullThreadPoolQueueCapacity putMessageFutureThreadPoolNums putThreadPoolQueueCapacity
    queryMessageThreadPoolNums queryThreadPoolQueueCapacity recoverThreadPoolNums redeleteHangedFileInterval
    replyThreadPoolQueueCapacity rocketmqHome sendMessageThreadPoolNums sendThreadPoolQueueCapacity
    serverAsyncSemaphoreValue serverCallbackExecutorThreads serverNettyWorkerGroupEnable serverOnewaySemaphoreValue
    serverPooledByteBufAllocatorEnable serverSelectorThreads serverSocketBacklog serverSocketRcvBufSize
    serverSocketSndBufSize serverWorkerThreads sharedByteBufferNum spinLockCollisionRetreatOptimalDegree
    timerEnableDisruptor timerGetMessageThreadNum timerPutMessageThreadNum timerReputServiceCorePoolSize
    timerReputServiceMaxPoolSize topicQueueLockNum transactionCheckRocksdbCoreThreads transactionCheckRocksdbMaxThreads
    transferMsgByHeap transientStorePoolEnable transientStorePoolSize useABSLock useEpollNativeSelector
    useReentrantLockWhenPutMessage waitTimeMillsInAckQueue waitTimeMillsInAdminBrokerQueue
    waitTimeMillsInHeartbeatQueue waitTimeMillsInLitePullQueue waitTimeMillsInPullQueue waitTimeMillsInSendQueue
    waitTimeMillsInTransactionQueue wakeCommitWhenPutMessage wakeFlushWhenPutMessage warmMapedFileEnable
    writeBufferHighWaterMark writeBufferLowWaterMark writeWithoutMmap
";

const UNSUPPORTED: &str = "
    accessMessageInMemoryHotRatio accountStatsEnable accountStatsPrintZeroValues aclCacheExpiredSecond aclCacheMaxNum
    aclCacheRefreshSecond allowRecallWhenBrokerNotWriteable appendAckAsync appendCkAsync appendTopicForTimerDeleteKey
    asyncLearner asyncSendEnable
    autoDeleteUnusedStats autoMessageVersionOnTopicLen
    bottomMostCompressionTypeForConsumeQueueStore broadcastOffsetExpireMaxSecond broadcastOffsetExpireSecond
    brokerConfigPath brokerElectionPriority brokerHeartbeatInterval brokerNotActiveTimeoutMillis brokerTopicEnable
    cgColdReadThreshold channelNotActiveInterval checkCommitLogOffsetOnRecover checkCRCOnRecover checkSyncStateSetPeriod
    checkTransactionMessageEnable cleanOfflineBrokerInterval cleanRocksDBDirtyCQIntervalMin
    clearRetryTopicWhenDeleteTopic clientChannelMaxIdleTimeSeconds clusterName clusterTopicEnable coldCtrStrategyEnable
    coldDataFlowControlEnable coldDataScanEnable combineAssignOffsetCQType combineCQEnableCheckSelf
    combineCQLoadingCQTypes combineCQMaxExtraSearchCommitLogFiles combineCQPreferCQType combineCQUseRocksdbForLmq
    commercialBaseCount commercialBigCount commercialEnable commercialSizePerMsg commercialTimerCount
    commercialTransCount commitLogRecoverMaxNum compactionCqMappedFileSize compactionMappedFileSize
    compactionScheduleInternal compatibleWithOldNameSrv compressedRegister configBlackList configManagerVersion
    configName connectTimeoutMillis consumerOffsetUpdateVersionStep controllerAddr controllerHeartBeatTimeoutMills
    correctLogicMinOffsetForceInterval correctLogicMinOffsetSleepInterval dataReadAheadEnable
    delayOffsetUpdateVersionStep deleteCommitLogFilesInterval deleteConsumeQueueFilesInterval
    deleteFileBatchMax disappearTimeAfterStart diskFallRecorded dispatchCqCacheNum dispatchFromSenderThread dLegerGroup
    dLegerPeers dLegerSelfId duplicationEnable enableAcceleratedRecovery enableAsyncReput enableBatchPush
    enableBroadcastOffsetStore enableBuildConsumeQueueConcurrently enableCleanExpiredOffset enableCompaction
    enableConnectionMetrics enableCreateSysGroup enabledAppendPropCRC enableDetailStat enableFastChannelEventProcess
    enableLagAndDlqMetrics enableLiteEventMode enableLitePopLog enableLmq enableLmqQuota enableLmqStats
    enableLogConsumeQueueRepeatedlyBuildWhenRecover enableMessageStoreMetrics enableMixedMessageType enableMultiDispatch
    enableNetWorkFlowControl enableNotifyAfterPopOrderLockRelease enableNotifyBeforePopCalculateLag enablePopBatchAck
    enablePopBufferMerge enablePopLog enablePopMessageThreshold enablePopMetrics enableReconnectForGoAway
    enableRegisterProducer enableRemoteEscape enableRemotingMetrics enableRequestMetrics enableRetryTopicV2
    enableRocksDBLog enableRunningFlagsInFlush enableScheduleAsyncDeliver enableScheduleMessageStats
    enableShutdownGracefully enableSingleTopicRegister enableSkipLongAwaitingAck enableSlaveActingMaster
    enableSplitMetadata enableSplitRegistration enableStatsMetrics enableTransactionMetrics estimateAccumulation
    fetchControllerAddrByDnsLookup fetchNameSrvAddrByDnsLookup filterDataCleanTimeSpan filterServerNums
    filterSupportRetry flushCommitLogTimed flushConsumerOffsetHistoryInterval flushConsumerOffsetInterval
    flushDelayOffsetInterval flushIntervalConsumeQueue forceRegister forceVerifyPropCRC forwardTimeout
    globalColdReadThreshold haFlowControlEnable haHousekeepingInterval haMaxGapNotInSync haMaxTimeSlaveNotCatchup
    haSendHeartbeatInterval haSlaveFallbehindMax haTransferBatchSize highSpeedMode indexFileReadEnable
    indexFileWriteEnable indexRocksDBEnable initPopOffsetByCheckMsgInMem
    isBrokerContainer isEnableBatchPush isInBrokerContainer isolateLogEnable
    isScanAvailableNameSrv iteratorWhenUseRocksdbConsumeQueue liteEventCheckInterval liteEventFullDispatchDelayTime
    liteEventFullDispatchDelayTimeForWildcardGroup liteLagCountMetricsEnable liteLagLatencyCollectEnable
    liteLagLatencyMetricsEnable liteLagLatencyTopK litePullMessageEnable liteSubscriptionCheckInterval
    liteSubscriptionCheckTimeoutMills liteTtlCheckInterval loadBalancePollNameServerInterval lockInStrictMode
    logicalDiskSpaceCleanForciblyThreshold mapedFileSizeCommitLog mapedFileSizeConsumeQueue mappedFileSizeConsumeQueue
    mappedFileSizeConsumeQueueExt mappedFileSizeTimerLog mapperFileSizeBatchConsumeQueue maxAsyncPutMessageRequests
    maxBatchDeleteFilesNum maxChecksumRange maxClientEventCount maxConsumeQueueScan maxDelayTime maxFilterMessageSize
    maxHashSlotNum maxHaTransferByteInSecond maxIndexNum maxLiteSubscriptionCount maxLmqConsumeQueueNum
    maxMessageFilterNumForNotification maxMsgsNumBatch maxOffsetMapSize maxPopPollingSize
    maxReconnectIntervalTimeSeconds maxRecoveryCommitlogFiles maxRocksDBIndexQueryDays maxSlaveResendLength
    maxStatsIdleTimeInMinutes maxTopicLength maxTransferBytesOnMessageInDisk maxTransferCountOnMessageInDisk
    memTableFlushIntervalMs messageIndexSafe messageStorePlugIn metricGrpcExporterIntervalInMills
    metricGrpcExporterTimeOutInMills metricLoggingExporterIntervalInMills metricsExportBatchMaxDataPoints
    metricsExporterType metricsGrpcExporterHeader metricsGrpcExporterTarget metricsInDelta metricsLabel
    metricsPromExporterHost metricsPromExporterPort minLiteTTl
    notifyConsumerIdsChangedEnable offsetCheckInSlave persistConsumerOffsetIncrementally popCkMaxBufferSize
    popCkOffsetMaxQueueSize popCkStayBufferTime popCkStayBufferTimeOut popConsumerFSServiceInit
    popConsumerKVServiceEnable popConsumerKVServiceInit popConsumerKVServiceLog popFromRetryProbability
    popFromRetryProbabilityForPriority popLongPollingForceNotifyInterval
    popPollingMapExpireTimeSeconds popPollingMapSize popPollingSize popResponseReturnActualRetryTopic
    popReviveConcurrency popReviveMaxAttemptTimes popReviveMaxReturnSizePerRead popReviveSkipIfGroupAbsent
    preferredLeaderId printChannelGroups printChannelGroupsMinNum priorityOrderAsc pullBatchMaxMessageCount
    putConsumeQueueDataByFileChannel putMessageTimeout putMsgIndexHightWater readOnlyCommitLogStorePaths readUnCommitted
    realTimeNotifyConsumerChange realTimePersistRocksDBConfig recheckReputOffsetFromCq recoverConcurrently
    registerBrokerTimeoutMills rejectPullConsumerEnable replicasPerDiskPartition retrieveMessageFromPopRetryTopicV1
    reviveAckWaitMs reviveInterval reviveMaxSlow reviveQueueNum reviveScanTime rocksdbCompressionType
    rocksdbCQDoubleWriteEnable rocksdbFlushWalFrequency rocksdbWalFileRollingThreshold sampleCountThreshold sampleSteps
    scheduleAsyncDeliverMaxPendingLimit scheduleAsyncDeliverMaxResendNum2Blocked searchBcqByCacheEnable
    sendHeartbeatTimeoutMillis serverLoadBalancerEnable shutdownWaitTimeSeconds skipPreOnline
    skipWhenCKRePutReachMaxTimes slaveTimeout socksProxyConfig splitMetadataSize splitRegistrationSize
    startAcceptSendRequestTimeStamp statefulAuthenticationCacheExpiredSecond statefulAuthenticationCacheMaxNum
    statefulAuthorizationCacheExpiredSecond statefulAuthorizationCacheMaxNum statRocksDBCQIntervalSec
    storePathBrokerIdentity storePathDLedgerCommitLog storePathEpochFile storeType subscriptionExpiredTimeout
    syncBrokerMemberGroupPeriod syncBrokerMetadataPeriod syncControllerMetadataPeriod syncFromLastFile
    syncMasterFlushOffsetWhenStartup timerCheckMetricsWhen timerColdDataCheckIntervalMs timerCongestNumEachSlot
    timerEnableCheckMetrics timerEnableRetryUntilSuccess timerFlushIntervalMs timerInterceptDelayLevel
    timerMetricSmallThreshold timerProgressLogIntervalMs timerRecallToTimelineEnable timerRecallToTimeWheelEnable
    timerReputServiceQueueCapacity timerRocksDBEnable timerRocksDBPrecisionMs timerRocksDBRollIntervalHours
    timerRocksDBRollMaxTps timerRocksDBRollRangeHours timerRocksDBStopScan timerRocksDBTimeExpiredMaxTps
    timerRollWindowSlot timerSkipUnknownError timerStopDequeue timerStopEnqueue timerWarmEnable timerWheelSnapshotFlush
    timerWheelSnapshotIntervalMs transactionCheckRocksdbQueueCapacity transactionMetricFlushInterval
    transactionOpBatchInterval transactionOpMsgMaxSize transRocksDBEnable transWriteOriginTransHalfEnable
    travelCqFileNumWhenGetMessage updateNameServerAddrPeriod useMessageFilterForNotification usePIDColdCtrStrategy
    userCacheExpiredSecond userCacheMaxNum userCacheRefreshSecond useSeparateRetryQueue useSeparateStorePathForRocksdbCQ
    useSingleRocksDBForAllConfigs useStaticSubscription validateSystemTopicWhenUpdateTopic
";
