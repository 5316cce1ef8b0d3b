//! What grows with the number of containers. Over TCP, a superstep's frames and a container's connections grow with
//! its logarithm.

use crate::harness::{Load, Sandbox};

/// Frames per barrier, all-reduce and exchange, and connections: each the most of any container.
fn most(containers: u32, ranks: u32) -> [f64; 4] {
    let sandbox = Sandbox::local(Load::Heavy);
    let job = sandbox.run("sync --no-arrays --calls 20 --repeats 1 --shared-memory=false");
    let ended = job.option("containers", containers).option("ranks", ranks).exits(0);
    let result = ended.summary().result.unwrap();
    ["barrier_frames", "allreduce_frames", "exchange_frames", "connections"]
        .map(|name| result[name].as_f64().unwrap())
}

#[test]
fn frames_and_connections_grow_with_the_logarithm() {
    assert_eq!(most(1, 4), [0.0; 4]);
    assert_eq!(most(4, 4), [2.0, 2.0, 2.0, 3.0]);
    assert_eq!(most(16, 16), [4.0, 4.0, 2.0, 5.0]);
    assert_eq!(most(64, 64), [6.0, 6.0, 2.0, 7.0]);
}

#[test]
fn neither_an_odd_count_nor_more_ranks_add_much() {
    assert_eq!(most(13, 13)[..2], [4.0, 4.0]);
    assert_eq!(most(4, 16)[..2], [2.0, 2.0]);
}

#[test]
fn a_local_job_is_granted_only_the_containers_that_it_starts() {
    let sandbox = Sandbox::local(Load::Light);
    let ended =
        sandbox.run("cg --laplace 12 --ranks 12 --containers 12 --min-containers 12 --chaos 1").exits(0);
    let events = sandbox.events(&ended.job_dir());
    let lost =
        events.iter().filter(|event| matches!(event, newt_protocol::Event::ContainerLost { .. })).count();
    // A container's name ends with the number of its grant.
    let numbers = events.iter().filter_map(|event| match event {
        newt_protocol::Event::ContainerStarted { container, .. } => {
            container.rsplit('-').next()?.parse::<usize>().ok()
        }
        _ => None,
    });
    assert!((13..=12 + lost).contains(&numbers.max().unwrap()), "{events:#?}");
}
