//! `heat`: diffusion in a cube, with one linear solve per time step.

mod output;

use std::f64::consts::PI;
use std::str::FromStr;

use anyhow::{bail, ensure};
use clap::Args;
use newt::{Comm, InputPath, Next, Output, OutputPath, Program, Result};
use newt_formats::vector::{self, VectorOptions};
use newt_linalg::cg::{self, Cube, Operator, RightHandSide, Solver, Stencil, StoppingCriteria};
use newt_linalg::solve::{self, Failure, System};
use newt_parallel::memory;
use serde::{Deserialize, Serialize};

use self::output::{FieldFormat, FieldShare};
use crate::plot_option::svg_path;

/// What starting and checking a solve costs, counted in iterations.
const STEP_OVERHEAD: u64 = 4;

/// With a smaller h²/dt, a step changes the field so much that zero is the better first guess.
const MIN_SHIFT_TO_REUSE: f64 = 1e-3;

/// Steps with a greater h²/dt are merged into one step with about this value. Taken singly, they would lose more to
/// rounding than merging costs, which is under a hundred-millionth of the change.
const MAX_SHIFT: f64 = 1e9;

/// A step is *small* if its h²/dt exceeds the first constant, or if its relative change is less than the second
/// times the tolerance. The errors of small steps would add up, so the tolerance applies to their change instead.
const MAX_ORDINARY_SHIFT: f64 = 1e3;
const MIN_ORDINARY_CHANGE: f64 = 100.0;

/// A small step can always be solved to this relative residual.
const MIN_TOLERANCE: f64 = 1e-14;

/// With a smaller h²/dt, on a cube of at least this side, multigrid ends a step sooner than plain CG does.
const MAX_SHIFT_FOR_MULTIGRID: f64 = 0.05;
const MIN_SIZE_FOR_MULTIGRID: usize = 24;
/// What a step costs with multigrid, counted in plain iterations.
const MULTIGRID_STEP_COST: u64 = 50;

/// Simulates heat diffusion in the unit cube, whose faces are held at zero, by backward Euler steps.
#[derive(Args, Clone, Debug, Serialize, Deserialize)]
pub struct Heat {
    /// Interior points along each axis; their spacing is h = 1/(N+1)
    #[arg(long, value_name = "N")]
    size: usize,

    /// Time steps to take
    #[arg(long, value_name = "S")]
    steps: u64,

    /// The length of a time step [default: h squared]
    #[arg(long)]
    dt: Option<f64>,

    /// The first field: 1 in the central half of each axis, a product of half sine waves, or a file
    #[arg(long, value_name = "spot|sine|FILE", default_value = "spot")]
    initial: Initial,

    #[command(flatten)]
    #[serde(default)]
    initial_format: VectorOptions,

    /// Also write the field after every N steps, as snapshot-STEP (for Parquet _snapshot-STEP) in the output directory
    #[arg(long, value_name = "N")]
    snapshot_every: Option<u64>,

    /// The relative residual to which each step is solved
    #[arg(long, value_name = "T", default_value = "1e-8")]
    tolerance: f64,

    /// Draw the middle slice of the last field
    #[arg(long, value_name = "FILE.svg", value_parser = svg_path)]
    plot: Option<OutputPath>,

    /// The format of the output
    #[arg(long, value_enum, value_name = "FORMAT", default_value = "text")]
    #[serde(default)]
    output_format: FieldFormat,

    /// False in the stored options of jobs that 0.1.0 began, whose checkpoints are those of plain CG.
    #[arg(skip = true)]
    #[serde(default)]
    may_use_multigrid: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Initial {
    Spot,
    Sine,
    File(InputPath),
}

impl FromStr for Initial {
    type Err = <InputPath as FromStr>::Err;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match text {
            "spot" => Self::Spot,
            "sine" => Self::Sine,
            path => Self::File(path.parse()?),
        })
    }
}

/// The field, and the step in progress. Between steps, plain CG has the field as the solver's x. With multigrid the
/// solver is empty, and `b` is the field.
#[derive(Clone, Serialize, Deserialize)]
pub struct Simulation {
    solver: Solver,
    /// The right-hand side of the step in progress.
    b: Vec<f64>,
    solving: bool,
    steps: u64,
    cg_iterations: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Stage {
    Diffuse,
}

#[derive(Serialize)]
struct Summary {
    steps: u64,
    cg_iterations: u64,
    max_temperature: f64,
}

impl Heat {
    /// h²/dt. With L the unscaled Laplacian, a step solves (shift + L) new = shift · old.
    fn shift(&self) -> f64 {
        let h = 1.0 / (self.size as f64 + 1.0);
        self.dt.map_or(1.0, |dt| h * h / dt)
    }

    fn uses_multigrid(&self) -> bool {
        self.may_use_multigrid
            && self.shift() < MAX_SHIFT_FOR_MULTIGRID
            && self.size >= MIN_SIZE_FOR_MULTIGRID
    }

    fn field<'a>(&self, simulation: &'a Simulation) -> &'a [f64] {
        if self.uses_multigrid() { &simulation.b } else { simulation.solver.x() }
    }

    /// How many time steps the next solve merges, after `done` steps. No solve goes past a snapshot.
    fn steps_at_once(&self, done: u64) -> u64 {
        let to_snapshot = self.snapshot_every.map_or(u64::MAX, |every| every - done % every);
        ((self.shift() / MAX_SHIFT) as u64).clamp(1, to_snapshot.min(self.steps - done))
    }

    /// The tolerance for a step whose first guess has the relative residual `change`.
    fn step_tolerance(&self, shift: f64, change: f64) -> f64 {
        let is_small = shift > MAX_ORDINARY_SHIFT || change < MIN_ORDINARY_CHANGE * self.tolerance;
        if is_small {
            (self.tolerance * change).max(MIN_TOLERANCE).min(self.tolerance)
        } else {
            self.tolerance
        }
    }

    fn initial_field(&self, comm: &mut Comm, stencil: &Stencil) -> Result<Vec<f64>> {
        let (cube, partition) = (Cube { side: self.size }, stencil.layout().partition());
        let (points, cells) = (1..=self.size, self.size + 1);
        let profile: Vec<f64> = match &self.initial {
            Initial::File(path) => {
                let is_zarr =
                    comm.input(path)?.files().iter().any(|file| file.location.name() == "zarr.json");
                ensure!(
                    !is_zarr,
                    "{path} is a Zarr store, which --initial does not read; \
                     convert it with numpy.save(NEW, ARRAY[...].ravel())"
                );
                return vector::read(comm, path, partition, &self.initial_format);
            }
            Initial::Spot => points.map(|i| f64::from((cells..=3 * cells).contains(&(4 * i)))).collect(),
            Initial::Sine => points.map(|i| libm::sin(PI * i as f64 / cells as f64)).collect(),
        };
        let coordinates = partition.range(comm.rank()).map(|point| cube.coordinates(point));
        Ok(coordinates.map(|[x, y, z]| profile[x] * profile[y] * profile[z]).collect())
    }

    fn begin_step(
        &self,
        comm: &mut Comm,
        operator: &impl Operator,
        shift: f64,
        simulation: &mut Simulation,
    ) -> Result<()> {
        let Simulation { solver, b, solving, .. } = simulation;
        b.clear();
        b.extend(solver.x().iter().map(|temperature| shift * temperature));
        if shift < MIN_SHIFT_TO_REUSE {
            solver.x_mut().fill(0.0);
        }
        *solving = true;
        solver.begin(comm, operator, RightHandSide::Given(b))?;
        solver.state.set_tolerance(self.step_tolerance(shift, solver.state.relative_residual()));
        Ok(())
    }

    fn end_step(&self, simulation: &mut Simulation) -> Result<()> {
        let Simulation { solver, b, solving, steps, cg_iterations } = simulation;
        *steps += self.steps_at_once(*steps);
        if let Some(failure) = solver.state.failure() {
            bail!("time step {steps}: {failure}");
        }
        *cg_iterations += solver.state.iterations();
        *solving = false;
        b.clear();
        Ok(())
    }

    /// Takes whole steps for about one stage, and returns the last residual. Setting up costs far less than one step.
    fn diffuse_by_multigrid(
        &self,
        comm: &mut Comm,
        stencil: &Stencil,
        state: &mut Simulation,
    ) -> Result<f64> {
        let (shift, mut options, mut residual) = (self.shift(), solve::Options::default(), 0.0);
        options.tolerance = self.tolerance;
        let system = System::laplacian(comm, self.size, shift, &options)?;
        for _ in
            0..cg::iterations_per_stage(stencil).div_ceil(MULTIGRID_STEP_COST).min(self.steps - state.steps)
        {
            let field = std::mem::take(&mut state.b);
            let b = field.iter().map(|temperature| shift * temperature).collect();
            let mut solver =
                solve::Solver::new(comm, &system, b, (shift >= MIN_SHIFT_TO_REUSE).then_some(field))?;
            solver.set_tolerance(self.step_tolerance(shift, solver.relative_residual()));
            while !solver.advance(comm, &system)? {}
            state.steps += 1;
            // A field may well decay to zero.
            if let Some(failure) =
                solver.failure_message().filter(|_| solver.failure() != Some(Failure::OutOfRange))
            {
                bail!("time step {}: {failure}", state.steps);
            }
            (state.b, residual) = (solver.x(comm, &system)?, solver.relative_residual());
            state.cg_iterations += solver.iterations();
            if self.is_snapshot_due(state.steps) {
                self.share(comm, stencil, state).save_snapshot(comm)?;
                break;
            }
        }
        Ok(residual)
    }

    /// Iterates for about one stage, and returns the last residual.
    fn diffuse_by_cg(&self, comm: &mut Comm, stencil: &Stencil, state: &mut Simulation) -> Result<f64> {
        let mut budget = cg::iterations_per_stage(stencil);
        while budget > 0 && state.steps < self.steps {
            let shift = self.shift() / self.steps_at_once(state.steps) as f64;
            let operator = stencil.shifted(shift);
            if !state.solving {
                self.begin_step(comm, &operator, shift, state)?;
            }
            let before = state.solver.state.iterations();
            if state.solver.advance(comm, &operator, RightHandSide::Given(&state.b), budget)?.is_none() {
                break;
            }
            budget = budget.saturating_sub(state.solver.state.iterations() - before + STEP_OVERHEAD);
            self.end_step(state)?;
            if self.is_snapshot_due(state.steps) {
                self.share(comm, stencil, state).save_snapshot(comm)?;
                // Storage can take far longer than the iterations of a whole stage.
                break;
            }
        }
        Ok(state.solver.state.relative_residual())
    }

    fn is_snapshot_due(&self, steps: u64) -> bool {
        self.snapshot_every.is_some_and(|every| steps.is_multiple_of(every))
    }

    fn share<'a>(&self, comm: &Comm, stencil: &Stencil, simulation: &'a Simulation) -> FieldShare<'a> {
        let (first, values) = (stencil.layout().partition().range(comm.rank()).start, self.field(simulation));
        FieldShare { size: self.size, steps: simulation.steps, format: self.output_format, first, values }
    }
}

impl Program for Heat {
    const STATE_VERSION: u32 = 3;

    type Fixed = Stencil;
    type State = Simulation;
    type Stage = Stage;

    fn validate(&self) -> Result<()> {
        ensure!((1..=Cube::MAX_SIDE).contains(&self.size), "--size must be from 1 to {}", Cube::MAX_SIDE);
        ensure!(self.dt.is_none_or(|dt| (1e-50..=1e50).contains(&dt)), "--dt must be from 1e-50 to 1e50");
        ensure!(self.snapshot_every != Some(0), "--snapshot-every must be at least 1");
        ensure!(self.tolerance > 0.0 && self.tolerance < 1.0, "--tolerance must be above 0 and below 1");
        Ok(())
    }

    fn needs_output(&self) -> Option<&str> {
        self.snapshot_every.map(|_| "--snapshot-every")
    }

    fn start(&self, comm: &mut Comm) -> Result<(Stencil, Simulation, Stage)> {
        let cube = Cube { side: self.size };
        let bytes = (cube.points() / comm.ranks()) as u64 * if self.uses_multigrid() { 62 } else { 40 };
        memory::require(comm, bytes, &format!("--size {}", self.size))?;
        let (mut stencil, requests) = Stencil::plan(comm.rank(), comm.ranks(), cube, self.shift());
        stencil.connect(comm, &requests)?;
        let field = self.initial_field(comm, &stencil)?;
        let (solver, b) = if self.uses_multigrid() {
            (Solver::default(), field)
        } else {
            let mut solver =
                Solver::new(stencil.layout(), StoppingCriteria::converge(self.tolerance, cube.points()));
            solver.x_mut().copy_from_slice(&field);
            (solver, Vec::new())
        };
        let simulation = Simulation { solver, b, solving: false, steps: 0, cg_iterations: 0 };
        Ok((stencil, simulation, Stage::Diffuse))
    }

    fn step(
        &self,
        _: Stage,
        stencil: &Stencil,
        state: &mut Simulation,
        comm: &mut Comm,
    ) -> Result<Next<Stage>> {
        let diffuse = if self.uses_multigrid() { Self::diffuse_by_multigrid } else { Self::diffuse_by_cg };
        let residual = diffuse(self, comm, stencil, state)?;
        let done = state.steps as f64 / self.steps.max(1) as f64;
        comm.progress(done, "residual", residual);
        Ok(Next::stage_if(state.steps < self.steps, Stage::Diffuse))
    }

    fn finish(&self, stencil: &Stencil, state: &Simulation, comm: &mut Comm, out: &mut Output) -> Result<()> {
        let field = self.share(comm, stencil, state);
        let hottest = field.values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let max_temperature = comm.all_reduce(hottest, f64::max)?;
        out.result(&Summary { steps: state.steps, cg_iterations: state.cg_iterations, max_temperature })?;
        if let Some(path) = &self.plot {
            field.draw(path, comm, out)?;
        }
        if out.wanted() {
            field.write(comm, out)?;
        }
        Ok(())
    }
}
