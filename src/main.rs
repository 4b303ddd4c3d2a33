fn main() -> std::process::ExitCode {
    tollhook::cli::main()
}
