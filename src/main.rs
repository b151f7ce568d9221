fn main() -> std::process::ExitCode {
    testfile::cli::main()
}
