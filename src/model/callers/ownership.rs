//! Finds the program's own function in a stack, among the libraries' and the runtime's.
//!
//! A shared library is known by its file. Rust, Go, Java and static builds put their standard library into the same file
//! as the program, so there it is known by its names.

use super::{Function, Stack};

/// Why a stack has no function to blame.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Nameless {
    /// The function is in the file at `path`, which has no symbol for it. A stripped file still names the functions that it
    /// exports, and `below` is the nearest such caller.
    Stripped { path: String, below: Option<String> },
    /// It was compiled at run time, and its runtime gave no names.
    Compiled,
    /// It is a Java method that the JVM has not compiled.
    Interpreted,
    /// The whole stack is the runtime's, as for the dynamic loader or a garbage collector.
    Runtime,
    /// The stack ends before it reaches the program.
    NotUnwound,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Program,
    /// An installed shared library, such as SQLite or OpenSSL.
    Library,
    /// A language's standard library or runtime.
    Runtime,
}

/// How the file names of the languages' runtimes begin.
const RUNTIME_FILES: &str = "libc.so libc-2. libc.musl ld-linux ld-musl ld-2. libpthread librt. librt- libdl. libdl- libm.so \
    libstdc++ libc++ libgcc_s libstd- [vdso] libjvm. libjava. libnio. libnet. libzip. libjli. libjimage. libextnet.";
const INSTALLED_IN: [&str; 5] = ["/usr/lib/", "/usr/lib64/", "/usr/lib32/", "/lib/", "/lib64/"];
const JAVA_PACKAGES: &str = "java javax jdk sun kotlin scala";
/// The outermost namespaces of Rust's and C++'s standard libraries.
const NAMESPACES: &str = "std core alloc hashbrown __rustc __gnu_cxx __cxxabiv1";
/// Those of Go's standard packages that can lead to the kernel.
const GO_PACKAGES: &str = "archive bufio bytes compress context crypto database encoding fmt hash \
    html internal io log maps math mime net os path reflect regexp runtime slices sort strconv strings sync \
    syscall text time unicode vendor";
const GO_ASSEMBLY: &str = "aeshashbody cmpbody gogo gosave_systemstack_switch indexbytebody memeqbody";
/// The C library's functions that lead to the kernel, and whose names do not begin with an underscore.
const C_FUNCTIONS: &str = "accept accept4 access brk buffered_vfprintf calloc cfree clock_gettime clock_nanosleep clone \
    clone3 close closedir connect dprintf epoll_ctl epoll_pwait epoll_wait fclose fcntl fdatasync fflush fgetc fgets fopen \
    fork fprintf fputc fputs fread free fseek fseeko fstat fstatat fsync ftell ftruncate fwrite getc getchar getdelim \
    getdents getline getpid getppid getrandom getrusage getuid ioctl llseek lseek lstat madvise malloc memcpy memmove memset \
    mkdir mmap mprotect mremap munmap munmap_chunk nanosleep new_do_write open openat opendir perror poll ppoll pread preadv \
    printf printf_core putc putchar puts pwrite pwritev read readdir readv realloc recv recvfrom recvmmsg recvmsg rename sbrk \
    sched_yield select send sendfile sendmmsg sendmsg sendto sleep socket start_thread stat syscall sysmalloc sysmalloc_mmap \
    systrim unlink usleep vdprintf vfprintf vprintf waitpid write writev";

/// The place in `stack` of the innermost function that is the program's own. Failing that, it is an installed library's.
pub fn caller(stack: &Stack, functions: &[Function]) -> Result<usize, Nameless> {
    let frames: Vec<&Function> = stack.functions.iter().map(|place| &functions[*place]).collect();
    let is_static = !frames.iter().any(|function| is_in_runtime_file(function));
    let innermost = |wanted: Owner| frames.iter().rposition(|function| owner(function, is_static) == wanted);
    let Some(place) = innermost(Owner::Program).or_else(|| innermost(Owner::Library)) else {
        // The dynamic loader runs before the program does, and its tables do not say where its stack ends.
        let is_loading =
            frames.first().and_then(|function| function.file_name()).is_some_and(|file| file.starts_with("ld-"));
        return Err(if stack.is_whole || is_loading { Nameless::Runtime } else { Nameless::NotUnwound });
    };
    match (frames[place].name.as_deref(), frames[place].file.as_deref()) {
        (Some("Interpreter"), None) => Err(Nameless::Interpreted),
        (Some(_), _) => Ok(place),
        (None, Some(path)) => {
            let mut outer =
                frames[..place].iter().rev().filter(|function| owner(function, is_static) == Owner::Program);
            Err(Nameless::Stripped { path: path.to_owned(), below: outer.find_map(|function| function.name.clone()) })
        }
        (None, None) => Err(Nameless::Compiled),
    }
}

fn owner(function: &Function, is_static: bool) -> Owner {
    let name = function.name.as_deref().unwrap_or_default();
    let Some(file) = &function.file else {
        return if is_of_java_runtime(name) { Owner::Runtime } else { Owner::Program };
    };
    if is_in_runtime_file(function) || name == "_start" || is_standard(name) || (is_static && is_of_c_library(name)) {
        Owner::Runtime
    } else if INSTALLED_IN.iter().any(|folder| file.starts_with(folder)) && file.contains(".so") {
        Owner::Library
    } else {
        Owner::Program
    }
}

fn is_in_runtime_file(function: &Function) -> bool {
    function.file_name().is_some_and(|file| RUNTIME_FILES.split_whitespace().any(|start| file.starts_with(start)))
}

fn is_among(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|known| known == word)
}

fn is_of_java_runtime(name: &str) -> bool {
    // The JVM's own stubs are in no class. Other runtimes put a colon after a name's kind.
    let is_stub = !["", "Interpreter"].contains(&name) && !name.contains(['.', ':']);
    is_stub || name.starts_with("com.sun.") || name.split_once('.').is_some_and(|(top, _)| is_among(JAVA_PACKAGES, top))
}

/// Whether a function of this name belongs to the standard library of Rust, C++ or Go.
fn is_standard(name: &str) -> bool {
    // A Rust method of a trait is written `<Type as Trait>::method`, and is standard only if both are.
    if let Some((own_type, of_trait)) = name.strip_prefix('<').and_then(|rest| rest.split_once(" as ")) {
        return is_standard_path(own_type) && is_standard_path(of_trait);
    }
    if name.contains("::") {
        return is_standard_path(name);
    }
    let is_go =
        name.split_once(['.', '/']).is_some_and(|(top, _)| is_among(GO_PACKAGES, top)) || is_among(GO_ASSEMBLY, name);
    is_go || name.starts_with("golang.org/x/sys/") || name.starts_with("operator new") || name.starts_with("__rust_")
}

/// A type that is in no namespace, such as `str` or a parameter `W`, is the language's.
fn is_standard_path(path: &str) -> bool {
    let path = path.trim_start_matches(['<', '&', '*', '[']).trim_start_matches("mut ").trim_start_matches("dyn ");
    path.split_once("::").is_none_or(|(top, _)| is_among(NAMESPACES, top))
}

/// C reserves the names that begin with an underscore for its library.
fn is_of_c_library(name: &str) -> bool {
    let plain = name.trim_end_matches("64").trim_end_matches("_unlocked");
    name.starts_with('_') || name.starts_with("pthread_") || is_among(C_FUNCTIONS, plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIBC: &str = "/usr/lib/x86_64-linux-gnu/libc.so.6";

    /// Frames are a name and a file, either of which may be empty.
    fn blamed(frames: &[(&str, &str)], is_whole: bool) -> Result<String, Nameless> {
        let known = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let functions =
            Vec::from_iter(frames.iter().map(|(name, file)| Function { name: known(name), file: known(file) }));
        let stack = Stack { program: "app".into(), functions: (0..frames.len()).collect(), is_whole };
        caller(&stack, &functions).map(|place| frames[place].0.to_owned())
    }

    #[test]
    fn each_languages_wrappers_are_passed_over() {
        let stacks = [
            "log_line;fflush;_IO_new_file_sync;new_do_write;__libc_write",
            "app::Log::line;std::ostream::flush;std::basic_filebuf<char, std::char_traits<char> >::sync",
            "<app::Log as std::io::Write>::write;<&mut W as core::fmt::Write>::write_str;<&std::fs::File as std::io::Write>::write",
            "<str as app::Shout>::shout;std::io::Write::write_all;<std::fs::File>::sync_all",
            "main.(*Log).line;fmt.Fprintf;os.(*File).Write;internal/poll.(*FD).Write;syscall.Syscall",
            "example.com/app/log.Line;log.(*Logger).output;golang.org/x/sys/unix.Write",
        ];
        for stack in stacks {
            let frames = Vec::from_iter(["main"].into_iter().chain(stack.split(';')).map(|name| (name, "/opt/app")));
            assert_eq!(blamed(&frames, true).unwrap(), frames[1].0);
        }
        let java = [("Interpreter", ""), ("App.log", ""), ("java.io.FileOutputStream.write", ""), ("write", LIBC)];
        assert_eq!(blamed(&java, false).unwrap(), "App.log");
    }

    #[test]
    fn a_program_that_links_the_c_library_may_use_its_names() {
        let frames = [("main", "/opt/app"), ("_flush", "/opt/app"), ("write", LIBC)];
        assert_eq!(blamed(&frames, true).unwrap(), "_flush");
    }

    #[test]
    fn an_installed_library_is_named_only_where_the_program_is_not_in_the_stack() {
        let frames = [("save", "/opt/app"), ("sqlite3_step", "/usr/lib/libsqlite3.so.0"), ("pwrite64", LIBC)];
        assert_eq!(blamed(&frames, true).unwrap(), "save");
        assert_eq!(blamed(&frames[1..], false).unwrap(), "sqlite3_step");
    }

    #[test]
    fn an_outer_function_is_never_blamed_for_one_that_has_no_name() {
        let under_main = |frame| blamed(&[("main", "/opt/app"), frame, ("write", LIBC)], true);
        assert_eq!(
            under_main(("", "/opt/app")),
            Err(Nameless::Stripped { path: "/opt/app".into(), below: Some("main".into()) })
        );
        assert_eq!(under_main(("", "")), Err(Nameless::Compiled));
        assert_eq!(under_main(("Interpreter", "")), Err(Nameless::Interpreted));
        assert_eq!(blamed(&[("write", LIBC)], true), Err(Nameless::Runtime));
        assert_eq!(blamed(&[("write", LIBC)], false), Err(Nameless::NotUnwound));
    }
}
