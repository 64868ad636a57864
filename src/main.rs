use std::process::ExitCode;

fn main() -> ExitCode {
    spectax::main()
}
