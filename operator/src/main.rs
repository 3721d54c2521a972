fn main() -> std::process::ExitCode {
    gantry_operator::program::main()
}
