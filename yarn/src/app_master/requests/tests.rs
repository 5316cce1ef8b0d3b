//! Tests of which asks and releases are sent, against made-up answers of a ResourceManager.

use super::*;

const SIZE: Resources = Resources { memory_mb: 128, cores: 1 };

fn id(number: u32) -> ContainerId {
    format!("container_1_1_1_{number}").parse().unwrap()
}

fn container(number: u32, request_id: i64) -> messages::Container {
    let (id, node) = (Some(id(number).to_message()), Some(messages::NodeId::default()));
    messages::Container { id, node, request_id: Some(request_id), ..Default::default() }
}

fn answer(requests: &mut ContainerRequests, grants: &[(u32, i64)], completed: &[u32]) -> Allocation {
    let status =
        |number: &u32| messages::ContainerStatus { id: Some(id(*number).to_message()), ..Default::default() };
    requests.on_response(&AllocateResponse {
        response_id: Some(requests.sent.response_id + 1),
        granted: grants.iter().map(|(number, request)| container(*number, *request)).collect(),
        completed: completed.iter().map(status).collect(),
        ..Default::default()
    })
}

fn asks(request: &AllocateRequest) -> Vec<(i64, i32)> {
    request.asks.iter().map(|ask| (ask.request_id(), ask.containers())).collect()
}

fn hosts(names: &[&str]) -> BTreeSet<String> {
    names.iter().map(|name| name.to_string()).collect()
}

#[test]
fn an_ask_is_sent_once_and_closed_by_its_grant() {
    let mut requests = ContainerRequests::default();
    requests.set_pending(3, SIZE);
    requests.set_pending(2, SIZE);
    assert_eq!(asks(&requests.next_request(0.0)), [(1, 1), (2, 1)]);
    assert_eq!(answer(&mut requests, &[(7, 2)], &[]).granted[0].id, id(7));
    assert_eq!(requests.pending(), 1);
    let request = requests.next_request(f32::NAN);
    assert_eq!((asks(&request), request.response_id(), request.progress()), (vec![], 1, 0.0));
    answer(&mut requests, &[], &[]);
    requests.set_pending(1, Resources { cores: 2, ..SIZE });
    assert_eq!(asks(&requests.next_request(0.0)), [(1, 0), (4, 1)]);
}

#[test]
fn preferred_hosts_share_one_ask_whose_rest_can_go_anywhere() {
    let mut requests = ContainerRequests::default();
    requests.set_pending(4, SIZE);
    requests.prefer_hosts([("a", "/r", 2), ("b", "/r", 1)].into_iter(), SIZE);
    let request = requests.next_request(0.0);
    assert_eq!(asks(&request), [(1, 1), (5, 3), (5, 2), (5, 1), (5, 3)]);
    assert!(request.asks.iter().map(|ask| ask.resource_name()).eq(["*", "/r", "a", "b", "*"]));
    assert_eq!(answer(&mut requests, &[(7, 1), (8, 5)], &[]).granted.len(), 2);
    requests.set_pending(2, SIZE);
    assert_eq!(asks(&requests.next_request(0.0)), []);
    answer(&mut requests, &[], &[]);
    requests.relax_locality();
    assert_eq!(asks(&requests.next_request(0.0)), [(5, 0), (6, 1), (7, 1)]);
    assert!(answer(&mut requests, &[(9, 5)], &[]).granted.is_empty());
    assert_eq!(requests.pending(), 2);
}

#[test]
fn a_surplus_container_is_released_and_never_shown() {
    let mut requests = ContainerRequests::default();
    requests.set_pending(1, SIZE);
    requests.next_request(0.0);
    requests.set_pending(0, SIZE);
    assert!(answer(&mut requests, &[(7, 1)], &[]).granted.is_empty());
    let request = requests.next_request(0.0);
    assert_eq!((asks(&request), request.releases), (vec![], vec![id(7).to_message()]));
    assert!(answer(&mut requests, &[], &[7]).completed.is_empty());
    assert!(requests.containers.is_empty());
}

#[test]
fn changes_wait_while_a_request_is_unanswered() {
    let mut requests = ContainerRequests::default();
    requests.set_pending(1, SIZE);
    requests.set_blacklist(&hosts(&["a", "b"]));
    let first = requests.next_request(0.1);
    requests.set_pending(2, SIZE);
    requests.set_blacklist(&hosts(&["b", "c"]));
    assert_eq!(requests.next_request(0.2), first);
    answer(&mut requests, &[], &[]);
    let next = requests.next_request(0.2);
    assert_eq!(asks(&next), [(2, 1)]);
    assert_eq!(
        next.blacklist,
        Some(BlacklistChanges { additions: vec!["c".into()], removals: vec!["a".into()] })
    );

    requests.on_rejected();
    assert_eq!(requests.next_request(0.2), next);
    requests.on_rejected();
    requests.set_pending(0, SIZE);
    assert_eq!(asks(&requests.next_request(0.2)), [(1, 0)]);
}

#[test]
fn a_restarted_resource_manager_is_told_everything_again() {
    let mut requests = ContainerRequests::default();
    requests.set_pending(4, SIZE);
    requests.set_blacklist(&hosts(&["a"]));
    requests.next_request(0.0);
    answer(&mut requests, &[(5, 1), (6, 2), (7, 3)], &[]);
    requests.release(id(5));
    requests.release(id(6));
    assert_eq!(requests.next_request(0.0).releases.len(), 2);
    assert_eq!(answer(&mut requests, &[], &[5]).completed[0].exit, crate::Exit::NeverRan);
    assert!(requests.next_request(0.0).releases.is_empty());

    requests.on_registered();
    requests.adopt(&[container(6, 2), container(7, 3), container(2, -1)]);
    let request = requests.next_request(0.0);
    assert_eq!((asks(&request), request.response_id()), (vec![(4, 1)], 0));
    assert_eq!(request.releases, [id(6).to_message()]);
    assert_eq!(request.blacklist.unwrap().additions, ["a"]);
    let survivors = answer(&mut requests, &[], &[]).survivors;
    assert_eq!(survivors.iter().map(|survivor| survivor.id).collect::<Vec<_>>(), [id(2)]);
}

#[test]
fn notices_of_preemption_are_passed_on() {
    let notice = |number| vec![messages::PreemptedContainer { id: Some(id(number).to_message()) }];
    let allocation = ContainerRequests::default().on_response(&AllocateResponse {
        preemption: Some(messages::Preemption {
            strict_contract: Some(messages::StrictContract { containers: notice(2) }),
            contract: Some(messages::Contract { containers: notice(3) }),
        }),
        ..Default::default()
    });
    assert_eq!(allocation.preempted, [id(2), id(3)]);
}
