//! Tells from a cgroup's path which container, virtual machine or unit it belongs to. It reads no file.

/// Something that gets a row of its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Service {
    /// The path of its topmost cgroup, below the hierarchy's root.
    pub cgroup: String,
    pub identity: Identity,
}

/// What the path says about a service. `names` finds the rest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Identity {
    Unit(String),
    /// A container of systemd-nspawn, by the name of its unit. The units inside it are its own.
    Nspawn(String),
    /// A container that is known by 64 hexadecimal digits, and the program that made it.
    Container {
        maker: &'static str,
        id: String,
    },
    /// By its name, or on Proxmox by its number.
    Lxc(String),
    /// A virtual machine, by its number.
    Proxmox(String),
    /// A domain of the driver `qemu` or `lxc`, by its name as libvirt shortens it for a cgroup.
    Libvirt {
        driver: &'static str,
        name: String,
    },
}

/// What stands before a container's id in the name of its cgroup, and the program that made it.
const MAKERS: [(&str, &str); 6] = [
    ("docker", "docker"),
    ("libpod", "podman"),
    ("libpod-payload", "podman"),
    ("cri-containerd", "containerd"),
    ("nerdctl", "containerd"),
    ("crio", "cri-o"),
];

impl Service {
    /// The outermost container or guest in a cgroup's path, or else the innermost unit that is not a user's whole session.
    pub fn in_cgroup(path: &str) -> Option<Self> {
        let parts: Vec<&str> = path.split('/').collect();
        let service = |depth: usize, identity| Self { cgroup: parts[..=depth].join("/"), identity };
        for depth in 1..parts.len() {
            if let Some(identity) = enclosure(parts[depth - 1], parts[depth]) {
                return Some(service(depth, identity));
            }
        }
        let depth = parts.iter().rposition(|part| part.ends_with(".service") && !part.starts_with("user@"))?;
        Some(service(depth, Identity::Unit(parts[depth].to_owned())))
    }

    /// Whether other services can lie below it. All that is below a container or a guest is its own.
    pub fn is_unit(&self) -> bool {
        matches!(self.identity, Identity::Unit(_))
    }

    /// The user in whose slice it runs, as a rootless container does.
    pub fn user(&self) -> Option<u32> {
        self.cgroup.split('/').find_map(|part| part.strip_prefix("user-")?.strip_suffix(".slice")?.parse().ok())
    }

    /// The UID of the Kubernetes pod that it is in. systemd's slices write its dashes as underscores.
    pub fn pod(&self) -> Option<String> {
        self.cgroup.split(['/', ':']).find_map(|part| {
            let uid = part.trim_end_matches(".slice").rsplit_once("pod")?.1.replace('_', "-");
            if is_hexadecimal(&uid.replace('-', ""), 32) { Some(uid) } else { None }
        })
    }
}

/// The container or guest whose topmost cgroup is `folder`.
fn enclosure(parent: &str, folder: &str) -> Option<Identity> {
    if let Some(name) = folder.strip_prefix("lxc.payload.") {
        return Some(Identity::Lxc(name.to_owned()));
    }
    if ["lxc", "lxc.payload"].contains(&parent) {
        return Some(Identity::Lxc(folder.to_owned()));
    }
    if parent == "qemu.slice"
        && let Some(number) = folder.strip_suffix(".scope")
        && is_number(number)
    {
        return Some(Identity::Proxmox(number.to_owned()));
    }
    if let Some(machine) = folder.strip_prefix("machine-").and_then(|rest| rest.strip_suffix(".scope")) {
        return domain(&machine.replace("\\x2d", "-")).or_else(|| Some(Identity::Nspawn(folder.to_owned())));
    }
    // Without systemd-machined, libvirt makes the cgroup itself.
    if let Some((machine, "qemu" | "lxc")) = folder.rsplit_once(".libvirt-") {
        return domain(machine);
    }
    if folder.starts_with("systemd-nspawn@") && folder.ends_with(".service") {
        return Some(Identity::Nspawn(folder.to_owned()));
    }
    container(parent, folder)
}

/// The folder is `ID`, `MAKER-ID`, `MAKER-ID.scope` or `SLICE:MAKER:ID`.
fn container(parent: &str, folder: &str) -> Option<Identity> {
    let folder = folder.trim_end_matches(".scope");
    let (before, id) = folder.rsplit_once(['-', ':']).unwrap_or(("", folder));
    if !is_hexadecimal(id, 64) {
        return None;
    }
    let maker = match before.rsplit(':').next()? {
        "" if parent == "docker" => "docker",
        "" => "container",
        prefix => MAKERS.iter().find(|(known, _)| *known == prefix)?.1,
    };
    Some(Identity::Container { maker, id: id.to_owned() })
}

/// libvirt calls a machine `DRIVER-NUMBER-NAME`. In a user's session, the user's name comes before the number.
fn domain(machine: &str) -> Option<Identity> {
    let mut words = machine.split('-');
    let first = words.next()?;
    let driver = ["qemu", "lxc"].into_iter().find(|driver| *driver == first)?;
    words.find(|word| is_number(word))?;
    Some(Identity::Libvirt { driver, name: Vec::from_iter(words).join("-") })
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_hexadecimal(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
