//! A snapshot in Prometheus' text format.

use newt_protocol::RankTimeline;

use super::Snapshot;

impl Snapshot {
    pub(super) fn metrics(&self) -> String {
        let (summary, activity, mut text) = (&self.summary, &self.activity, String::new());
        let mut family = |name: &str, help: &str, samples: Vec<(String, f64)>| {
            if !samples.is_empty() {
                let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
                text += &format!("# HELP newt_{name} {help}\n# TYPE newt_{name} {kind}\n");
                text.extend(samples.iter().map(|(labels, value)| format!("newt_{name}{labels} {value}\n")));
            }
        };
        let (progress, tasks) = (summary.progress.as_ref(), summary.tasks.as_ref());
        let count = |count: Option<u64>| count.map(|count| count as f64);
        for (name, help, value) in [
            ("progress_ratio", "How far the program has come.", progress.map(|it| it.done)),
            ("elapsed_seconds", "Since the user's command.", summary.seconds.total),
            ("ranks", "Logical ranks.", summary.ranks.map(f64::from)),
            ("containers", "Containers at work.", summary.containers.map(f64::from)),
            ("supersteps", "Falls back in a recovery.", count(summary.supersteps)),
            ("checkpoints_total", "Checkpoints committed.", count(summary.checkpoints)),
            ("recoveries_total", "Times that the job went on after a loss.", count(summary.recoveries)),
            ("failures_total", "Losses that count against the budget.", summary.failures.map(f64::from)),
            ("tasks_finished_total", "Tasks done.", count(tasks.map(|it| it.inherited + it.finished))),
            ("tasks_lost_total", "Tasks whose work was lost.", count(tasks.map(|it| it.lost))),
        ] {
            family(name, help, Vec::from_iter(value.map(|value| (String::new(), value))));
        }
        family("status", "Where the job stands.", vec![(label("status", &summary.status), 1.0)]);
        let figure = progress.and_then(|it| Some((label("name", &it.figure), it.value?)));
        family("figure", "The figure that the program reports.", Vec::from_iter(figure));
        let counters = summary.counters.iter().map(|(name, count)| (label("name", name), *count as f64));
        family("counter", "The program's counters.", counters.collect());
        let sent = activity.bytes_sent.iter().map(|(name, bytes)| (label("container", name), *bytes as f64));
        family("sent_bytes_total", "To other containers.", sent.collect());
        let lanes = |of: fn(&RankTimeline) -> f64| {
            activity.lanes.iter().map(|it| (label("rank", &it.rank), of(it))).collect()
        };
        family("rank_computing_seconds_total", "Time spent computing.", lanes(|lane| lane.computing));
        family("rank_waiting_seconds_total", "Time spent waiting.", lanes(|lane| lane.waiting));
        text
    }
}

fn label(name: &str, value: &impl ToString) -> String {
    format!(
        "{{{name}=\"{}\"}}",
        value.to_string().replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
    )
}
