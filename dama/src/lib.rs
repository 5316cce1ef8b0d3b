//! DAMA, the Dynamic Algorithm Modeling Application, runs a model of an algorithm's computation and
//! communication on several frameworks, so that you can choose a framework before you write the algorithm.
//!
//! The `newt` executable offers DAMA as `newt dama`. To use a kernel of your own, build your own executable:
//!
//! ```no_run
//! use newt_dama::{Dama, Kernel, Objects};
//!
//! /// An operation takes the sine of an object's first number.
//! struct Sine;
//!
//! impl Kernel for Sine {
//!     fn run(&self, objects: Objects, operations: u64, _seed: u64) -> u64 {
//!         let firsts = objects.doubles().map(|object| object[0]).cycle();
//!         firsts.take(operations as usize).map(libm::sin).sum::<f64>().to_bits()
//!     }
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     Dama::new().kernel("Sine", Sine).add_to(newt::Programs::new()).main()
//! }
//! ```

mod class;
mod cli;
mod engines;
mod kernel;
mod kernels;
mod model;
mod report;
mod runs;
mod sweep;
mod work;

pub use kernel::{DataType, Kernel, Objects};

/// The `dama` command, with the kernels that its models may name.
#[derive(Default)]
pub struct Dama {
    kernels: Vec<(String, &'static dyn Kernel)>,
}

impl Dama {
    /// Creates the command with only the built-in kernels.
    pub fn new() -> Dama {
        Dama::default()
    }

    /// Adds a kernel that models can refer to as `name`, replacing any earlier kernel of that name.
    pub fn kernel(mut self, name: &str, kernel: impl Kernel) -> Dama {
        self.kernels.push((name.into(), Box::leak(Box::new(kernel))));
        self
    }

    /// Adds to `programs` the command `dama`, and the program `dama`, which runs a model on NEWT's engines.
    pub fn add_to(self, programs: newt::Programs) -> newt::Programs {
        self.kernels.into_iter().for_each(|(name, kernel)| kernels::register(name, kernel));
        programs
            .choice::<engines::ModelProgram>("dama")
            .example("--model pam --engine iterative")
            // A sweep always runs `run dama`, but an executable with one program expects no program name.
            .rewrite_args(|arguments, _| {
                Ok(arguments.into_iter().skip_while(|word| word == "dama").collect())
            })
            .verb("dama", cli::main)
    }
}
