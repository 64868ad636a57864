//! A C project made from a seed, whose program prints a number that is known beforehand.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use fastrand::Rng;

const FUNCTIONS_PER_FILE: usize = 12;
const HEADERS: &str = "#include <stdint.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n\n";
const MAKEFILE: &str = "CFLAGS = -O2\nall: program\nprogram: $(OBJECTS)\n\t$(CC) -o $@ $(OBJECTS)\n\
                        clean:\n\trm -f program $(OBJECTS)\n";

/// Writes the project, and returns what its program must print.
pub fn write(folder: &Path, files: usize, seed: u64) -> Result<String> {
    let save = |name: &str, text: &str| {
        let path = folder.join(name);
        let saved = fs::create_dir_all(folder).and_then(|()| fs::write(&path, text));
        saved.with_context(|| format!("cannot write {}", path.display()))
    };
    let mut random = Rng::with_seed(seed);
    let (mut value, mut objects, mut calls) = (1, String::new(), String::new());
    for file in 0..files {
        let mut source = HEADERS.to_owned();
        for place in 0..FUNCTIONS_PER_FILE {
            let function = Function::new(&mut random);
            source += &function.source(&format!("f{file}_{place}"));
            value = function.apply(value);
        }
        let chain: String = (0..FUNCTIONS_PER_FILE).map(|place| format!("  x = f{file}_{place}(x);\n")).collect();
        save(
            &format!("part{file}.c"),
            &format!("{source}uint32_t part{file}(uint32_t x) {{\n{chain}  return x;\n}}\n"),
        )?;
        objects += &format!(" part{file}.o");
        calls += &format!("  uint32_t part{file}(uint32_t);\n  x = part{file}(x);\n");
    }
    save("main.c", &format!("{HEADERS}int main(void) {{\n  uint32_t x = 1;\n{calls}  printf(\"%u\\n\", x);\n}}\n"))?;
    save("Makefile", &format!("OBJECTS = main.o{objects}\n{MAKEFILE}"))?;
    Ok(format!("{value}\n"))
}

/// A loop over a switch, each of whose arms is `x = x * factor + (x >> shift) + i`.
struct Function {
    rounds: u32,
    arms: [(u32, u32); 4],
}

impl Function {
    fn new(random: &mut Rng) -> Self {
        Self { rounds: random.u32(20..60), arms: [(); 4].map(|()| (random.u32(..) | 1, random.u32(1..32))) }
    }

    fn source(&self, name: &str) -> String {
        let arm =
            |(place, (factor, shift))| format!("    case {place}: x = x * {factor}u + (x >> {shift}) + i; break;\n");
        let arms: String = self.arms.into_iter().enumerate().map(arm).collect();
        let head = format!("  for (uint32_t i = 0; i < {}; i++)\n    switch (x >> 30) {{\n", self.rounds);
        format!("uint32_t {name}(uint32_t x) {{\n{head}{arms}    }}\n  return x;\n}}\n\n")
    }

    fn apply(&self, start: u32) -> u32 {
        (0..self.rounds).fold(start, |x, i| {
            let (factor, shift) = self.arms[(x >> 30) as usize];
            x.wrapping_mul(factor).wrapping_add(x >> shift).wrapping_add(i)
        })
    }
}
