//! Generated C and Rust against the interpreter. The tests need compilers, so they run only when asked for, as `.ci/run` does:
//!
//! ```console
//! $ cargo test --lib conformance::source -- --ignored
//! ```
//!
//! Each builds all of its [`trials`] into one program, whose `main` is [`driver.c`](DRIVER_C) or [`driver.rs.in`](DRIVER_RUST).

mod trials;

use std::collections::HashSet;
use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use self::trials::{Trial, all};
use super::interpreted;
use super::support::compare;
use crate::error::list;
use crate::{Array, Error, Port};

const DRIVER_C: &str = include_str!("driver.c");
const DRIVER_RUST: &str = include_str!("driver.rs.in");
const STRICT_C: &str = "-std=c99 -pedantic -Wall -Wextra -Werror";
/// What the message of each status has, from 1 on.
const CAUSES: [&str; 4] = ["out of range", "division by zero", "past its bound", "did not converge"];

/// Runs a command in `folder`, and gives its output. Its words have no spaces in them.
fn run(folder: &Path, command: &str) -> Vec<u8> {
    let words: Vec<_> = command.split_whitespace().collect();
    let program = if words[0].starts_with("./") { folder.join(words[0]) } else { words[0].into() };
    let output = Command::new(program).args(&words[1..]).current_dir(folder).output().expect(words[0]);
    assert!(
        output.status.success(),
        "{command}, in {}:\n{}",
        folder.display(),
        String::from_utf8_lossy(&output.stderr)
    );
    output.stdout
}

/// Gives `test` a folder, which is kept if it fails.
fn in_folder(test: impl FnOnce(&Path)) {
    let folder = tempfile::tempdir().unwrap().keep();
    test(&folder);
    fs::remove_dir_all(folder).unwrap();
}

/// Writes all functions as `all.c`, with a table of them for the driver.
fn write_c(folder: &Path, trials: &[Trial]) {
    let (mut text, mut helpers) = (String::new(), HashSet::new());
    for Trial { name, title, code, function, .. } in trials {
        let source = code.to_c();
        // A second pragma, or a second definition of a helper, would be a fault of joining the files.
        let is_new = |line: &&str| {
            !["static inline", "#pragma"].iter().any(|it| line.starts_with(it)) || helpers.insert(line.to_string())
        };
        let lines: Vec<_> = source.lines().filter(is_new).collect();
        let pointers = list((0..=function.inputs().len() + function.outputs().len()).map(|it| format!("p[{it}]")));
        writeln!(text, "/* {title} */\n{}\n{}", code.to_c_header(), lines.join("\n")).unwrap();
        writeln!(text, "static int call_{name}(void **p) {{ return {name}({pointers}); }}").unwrap();
    }
    let entry = |Trial { name, .. }: &Trial| format!("{{call_{name}, {}_SCRATCH_BYTES}}", name.to_uppercase());
    let table = "static const struct { int (*call)(void **); size_t scratch; } FUNCTIONS[]";
    fs::write(folder.join("all.c"), format!("{text}{table} = {{{}}};\n{DRIVER_C}", list(trials.iter().map(entry))))
        .unwrap();
}

/// Writes the functions as the modules of `generated.rs`, and `main.rs`, which calls them.
fn write_rust(folder: &Path, trials: &[&Trial], is_no_std: bool) {
    let mut library = String::from("//! All.\n#![forbid(unsafe_code)]\n#![deny(warnings, missing_docs)]\n");
    library += if is_no_std { "#![no_std]\n" } else { "" };
    let mut calls = Vec::new();
    for Trial { name, title, code, function, .. } in trials {
        let source = if is_no_std { code.to_rust_no_std() } else { code.to_rust() }.unwrap();
        writeln!(library, "/// {title}\npub mod {name} {{\n{source}}}").unwrap();
        let (inputs, mut arguments, mut copies) = (function.inputs(), Vec::new(), String::new());
        for (position, port) in inputs.iter().chain(&function.outputs()).enumerate() {
            let (pointer, constant) = (format!("*p[{position}].cast()"), port.name().to_uppercase());
            match port.shape().rank() {
                _ if source.contains(&format!("pub static {constant}:")) => {
                    copies += &format!("{pointer} = {name}::{constant}; ")
                }
                _ if position >= inputs.len() => arguments.push(format!("&mut {pointer}")),
                0 => arguments.push(pointer),
                _ => arguments.push(format!("&{pointer}")),
            }
        }
        arguments.extend(source.contains("pub struct Scratch").then(|| format!("&mut {name}::Scratch::new()")));
        calls.push(format!("|p| unsafe {{ {copies}status({name}::{name}({})) }}", list(arguments)));
    }
    let table = format!("use generated::*;\nconst FUNCTIONS: &[fn(&[*mut u64]) -> u8] = &[\n{}];", calls.join(",\n"));
    fs::write(folder.join("generated.rs"), library).unwrap();
    fs::write(folder.join("main.rs"), format!("{table}\n{DRIVER_RUST}")).unwrap();
}

/// Runs a driver on all calls, and compares what it gives with the interpreter's results.
fn check_calls<'t>(folder: &Path, driver: &str, trials: impl Iterator<Item = &'t Trial> + Clone) {
    let calls =
        || trials.clone().enumerate().flat_map(|(number, trial)| trial.calls.iter().map(move |it| (number, trial, it)));
    let mut request = Vec::new();
    for (number, trial, inputs) in calls() {
        let outputs = trial.function.outputs();
        let sizes = inputs.iter().map(|it| it.bytes().len()).chain(outputs.iter().map(|it| it.ty.bytes()));
        let words = [number, inputs.len(), outputs.len()].into_iter().chain(sizes);
        request.extend(words.flat_map(|word| (word as u64).to_le_bytes()));
        inputs.iter().for_each(|input| request.extend(input.bytes()));
    }
    fs::write(folder.join("calls"), request).unwrap();

    let (reply, mut faults) = (run(folder, driver), Vec::new());
    let mut rest = &reply[..];
    for (_, trial, inputs) in calls() {
        let status = *rest.split_off_first().unwrap();
        let mut read =
            |port: Port| Array::from_bytes(&port.ty, rest.split_off(..port.ty.bytes()).unwrap(), false).unwrap();
        let found = (status == 0).then(|| trial.function.outputs().into_iter().map(&mut read).collect::<Vec<_>>());
        let is_cause = |error: &Error| error.to_string().contains(CAUSES[usize::from(status) - 1]);
        let verdict = match (found, interpreted(&trial.function, inputs)) {
            (Some(found), Ok(wanted)) => {
                found.iter().zip(&wanted).try_for_each(|(a, b)| compare(a, b, trial.tolerance))
            }
            (None, Err(error)) if is_cause(&error) => Ok(()),
            (_, wanted) => Err(format!("the status is {status}, but the interpreter gives {wanted:?}")),
        };
        faults.extend(verdict.err().map(|why| format!("{} ({}): {why}", trial.title, trial.name)));
    }
    assert!(rest.is_empty() && faults.is_empty(), "in {}:\n{}", folder.display(), faults.join("\n"));
}

#[test]
#[ignore = "needs gcc"]
fn c_matches_the_interpreter_under_sanitizers() {
    in_folder(|folder| {
        write_c(folder, all());
        let sanitizers = "-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all";
        run(folder, &format!("gcc {STRICT_C} {sanitizers} all.c -lm -o driver"));
        check_calls(folder, "./driver", all().iter());
    });
}

#[test]
#[ignore = "needs gcc"]
fn vectorised_c_matches_the_interpreter() {
    in_folder(|folder| {
        let trials = trials::unusual();
        write_c(folder, &trials);
        run(folder, &format!("gcc {STRICT_C} -std=gnu99 -O3 -march=native all.c -lm -o driver"));
        check_calls(folder, "./driver", trials.iter());
    });
}

/// In its own dialect and on this processor, GCC would fuse the multiplications and additions that it is allowed to.
#[test]
#[ignore = "needs aarch64-linux-gnu-gcc and qemu-aarch64"]
fn optimised_c_matches_the_interpreter_on_aarch64() {
    in_folder(|folder| {
        write_c(folder, all());
        run(folder, &format!("aarch64-linux-gnu-gcc {STRICT_C} -std=gnu99 -O2 -static all.c -lm -o driver"));
        check_calls(folder, "qemu-aarch64 driver", all().iter());
    });
}

#[test]
#[ignore = "needs arm-none-eabi-gcc"]
fn c_builds_for_a_cortex_m4() {
    in_folder(|folder| {
        write_c(folder, all());
        let processor = "-mcpu=cortex-m4 -mthumb -mfpu=fpv4-sp-d16 -mfloat-abi=hard";
        run(folder, &format!("arm-none-eabi-gcc {STRICT_C} {processor} -Og -c all.c"));
    });
}

#[test]
#[ignore = "needs g++"]
fn headers_work_from_cpp_and_sources_need_only_the_math_library() {
    in_folder(|folder| {
        let (mut includes, mut uses, mut objects) = (String::new(), String::new(), String::new());
        for Trial { name, code, .. } in trials::unusual() {
            fs::write(folder.join(format!("{name}.h")), code.to_c_header()).unwrap();
            fs::write(folder.join(format!("{name}.c")), code.to_c()).unwrap();
            run(folder, &format!("gcc {STRICT_C} -O3 -c {name}.c"));
            // No data that can change, and no function but its own.
            let symbols = String::from_utf8(run(folder, &format!("nm {name}.o"))).unwrap();
            let kinds = symbols.lines().filter_map(|line| line.split_whitespace().rev().nth(1));
            assert_eq!(kinds.filter(|kind| !"rtU".contains(kind)).collect::<Vec<_>>(), ["T"], "{symbols}");
            assert!(!symbols.contains("alloc"), "{symbols}");
            includes += &format!("#include \"{name}.h\"\n").repeat(2);
            uses += &format!("volatile auto {name}_address = &{name}; (void){name}_address;\n");
            objects += &format!("{name}.o ");
        }
        fs::write(folder.join("main.cpp"), format!("{includes}int main() {{\n{uses}}}\n")).unwrap();
        run(folder, &format!("g++ -std=c++17 -pedantic -Wall -Wextra -Werror main.cpp {objects}"));
    });
}

fn rust_matches_the_interpreter(trials: &[&Trial], is_no_std: bool) {
    let built = std::env::current_exe().unwrap().with_file_name("");
    let is_libm = |name: &String| name.starts_with("liblibm-") && name.ends_with(".rlib");
    let names = fs::read_dir(&built).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let libm = built
        .join(names.filter(is_libm).max_by_key(|it| built.join(it).metadata().unwrap().modified().unwrap()).unwrap());
    in_folder(|folder| {
        write_rust(folder, trials, is_no_std);
        fs::copy(&libm, folder.join("liblibm.rlib")).unwrap();
        let dependency = if is_no_std { "--extern libm" } else { "" };
        run(folder, &format!("rustc --edition 2021 -L . --crate-type lib {dependency} generated.rs"));
        run(folder, "rustc --edition 2021 -L . --extern generated main.rs -o driver");
        check_calls(folder, "./driver", trials.iter().copied());
    });
}

#[test]
#[ignore = "takes a minute"]
fn rust_with_std_matches_the_interpreter() {
    let is_written = |trial: &&Trial| {
        trial
            .code
            .to_rust()
            .inspect_err(|refusal| assert!(refusal.to_string().contains("gamma` cannot be written")))
            .is_ok()
    };
    rust_matches_the_interpreter(&Vec::from_iter(all().iter().filter(is_written)), false);
}

#[test]
#[ignore = "takes a minute"]
fn rust_without_std_matches_the_interpreter() {
    rust_matches_the_interpreter(&Vec::from_iter(all()), true);
}
