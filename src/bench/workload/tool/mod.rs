//! The small tools that built-in workloads call.

pub fn serve(_arguments: &[String]) -> anyhow::Result<()> {
    anyhow::bail!("there are no tools")
}
