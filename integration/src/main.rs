//! The built-in programs, and programs that exist to be tested.

mod churn;
mod copy;
mod crowd;
mod gate;
mod hold;
mod mill;
mod mistake;
mod model;
mod overlap;
mod random_calls;
mod read_table;
mod relay;
mod shell;
mod traffic;

fn main() -> std::process::ExitCode {
    newt_programs::all()
        .bsp::<churn::Churn>("churn")
        .bsp::<copy::CopyLines>("copy")
        .bsp::<crowd::Crowd>("crowd")
        .bsp::<hold::Hold>("hold")
        .choice::<mill::Mill>("mill")
        .bsp::<mistake::Mistake>("mistake")
        .bsp::<model::Model>("model")
        .bsp::<overlap::Overlap>("overlap")
        .bsp::<random_calls::RandomCalls>("random-calls")
        .bsp::<read_table::ReadTable>("read-table")
        .bsp::<relay::Relay>("relay")
        .bsp::<shell::Shell>("shell")
        .bsp::<traffic::Traffic>("traffic")
        .main()
}
