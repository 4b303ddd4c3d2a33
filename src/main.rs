fn main() -> std::process::ExitCode {
    tollhook::main()
}
