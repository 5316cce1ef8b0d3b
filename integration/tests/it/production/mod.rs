//! What a shared, secured cluster asks of a job, and what its users ask when something is wrong.

mod diagnosis;
mod logins;
mod neighbour;
mod page;
mod schedulers;
mod secure;
mod strangers;
