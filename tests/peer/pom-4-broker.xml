<?xml version="1.0" encoding="UTF-8"?>
<!-- Names the 4.x servers, which ./apache-rocketmq resolves. Maven had no broker of 4.9.8. Nothing is built from it. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>local.peer</groupId>
  <artifactId>apache-rocketmq-4-broker</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <properties>
    <rocketmq.version>4.9.7</rocketmq.version>
  </properties>
  <dependencies>
    <dependency>
      <groupId>org.apache.rocketmq</groupId>
      <artifactId>rocketmq-broker</artifactId>
      <version>${rocketmq.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.rocketmq</groupId>
      <artifactId>rocketmq-namesrv</artifactId>
      <version>${rocketmq.version}</version>
    </dependency>
  </dependencies>
</project>
