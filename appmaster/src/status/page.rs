//! The status page: one HTML document with no script, which fetches nothing.

use std::time::{Duration, UNIX_EPOCH};

use bytesize::ByteSize;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use newt_protocol::{Event, Status, Summary};
use serde_json::Value;

use super::Snapshot;

/// How YARN's name for the first container of an attempt ends, which is the ApplicationMaster's container.
const COORDINATOR_SUFFIX: &str = "_000001";
/// How much of a result's field the page shows. The summary has the whole field.
const MAX_VALUE_BYTES: usize = 500;

impl Snapshot {
    /// The page as HTML. A page that `is_live` reloads itself, and links to its data.
    pub fn page(&self, is_live: bool) -> String {
        let Summary { status, program, progress, error, counters, result, .. } = &self.summary;
        let program = program.as_deref().unwrap_or("job");
        let names = [&self.summary.application_id, &self.summary.job_id, &self.summary.job_dir];
        let done =
            progress.as_ref().map(|progress| progress.done).or((*status == Status::Succeeded).then_some(1.0));
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    @if is_live && !status.is_over() { meta http-equiv="refresh" content="3"; }
                    title { (program) ": " (status) " - NEWT" }
                    style { (PreEscaped(include_str!("page.css"))) }
                }
                body {
                    h1 { (program) " " span class=(status) { (status) } }
                    p { small { (Vec::from_iter(names.into_iter().flatten().map(String::as_str)).join(" · ")) } }
                    @if let Some(done) = done { progress value=(done) aria-label="Progress" {} }
                    dl { @for (name, value) in self.figures(done) { div { dt { (name) } dd { (value) } } } }
                    @if let Some(error) = error { pre { (error) } }
                    @if self.activity.curve.len() > 1 { (self.curve()) }
                    @if !self.activity.lanes.is_empty() { (self.timeline()) }
                    @match result {
                        Some(Value::Object(fields)) => (pairs("Result", fields.iter().map(|(name, value)| (&**name, abbreviate(value))))),
                        other => (pairs("Result", other.iter().map(|value| ("", abbreviate(value))))),
                    }
                    (pairs("Counters", counters.iter().map(|(name, count)| (&**name, count.to_string()))))
                    (self.container_table())
                    (self.event_table())
                    @if is_live { footer { a href="status.json" { "JSON" } " · " a href="metrics" { "Prometheus" } } }
                }
            }
        };
        page.into_string()
    }

    fn figures(&self, done: Option<f64>) -> impl Iterator<Item = (&str, String)> {
        let (summary, sent) = (&self.summary, &self.activity.bytes_sent);
        let count = |count: Option<u64>| count.map(|count| count.to_string());
        let tasks = summary.tasks.as_ref();
        [
            ("Done", done.map(|done| format!("{:.0}%", 100.0 * done))),
            ("Seconds", summary.seconds.total.map(|seconds| format!("{seconds:.1}"))),
            ("Ranks", count(summary.ranks.map(u64::from))),
            ("Containers", count(summary.containers.map(u64::from))),
            ("Supersteps", count(summary.supersteps)),
            ("Stage", tasks.map(|it| format!("{}: {} of {}", it.stage, it.stage_done, it.stage_tasks))),
            ("Tasks done", count(tasks.map(|it| it.inherited + it.finished))),
            ("Tasks lost", count(tasks.map(|it| it.lost))),
            ("Checkpoints", count(summary.checkpoints)),
            ("Recoveries", count(summary.recoveries)),
            ("Bytes sent", (!sent.is_empty()).then(|| ByteSize(sent.values().sum()).to_string())),
        ]
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
    }

    fn container_table(&self) -> Markup {
        html! {
            h2 { "Containers" }
            table {
                tr { th { "Name" } th { "Host" } th { "Role" } th { "Sent" } th {} }
                @for (name, details) in &self.container_details {
                    tr {
                        td { (name) }
                        td { (details.host) }
                        td { @match &details.lost {
                            Some(cause) => { "lost: " (cause) },
                            None if details.is_worker => "worker",
                            None if name.ends_with(COORDINATOR_SUFFIX) => "coordinator",
                            None => "not started",
                        } }
                        td { @if let Some(bytes) = self.activity.bytes_sent.get(name) { (ByteSize(*bytes)) } }
                        // A job directory may come from anyone, so only web links are shown.
                        td { @if let Some(url) = details.logs.as_ref().filter(|url| url.starts_with("http://") || url.starts_with("https://")) {
                            a href=(url) { "logs" }
                        } }
                    }
                }
            }
        }
    }

    fn event_table(&self) -> Markup {
        let clock = |time: f64| {
            humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(u64::from(time as u32)))
        };
        html! {
            h2 { "Events" small { " newest first; the charts mark checkpoints green and losses red" } }
            table { @for logged in self.events.iter().rev() {
                @if let Some(text) = describe(&logged.event) { tr { td { time { (clock(logged.time)) } } td { (text) } } }
            } }
        }
    }
}

fn pairs<'a>(title: &str, rows: impl Iterator<Item = (&'a str, String)>) -> Markup {
    let rows: Vec<_> = rows.collect();
    html! { @if !rows.is_empty() { h2 { (title) } table { @for (name, value) in rows { tr { th { (name) } td { (value) } } } } } }
}

fn abbreviate(value: &Value) -> String {
    let text = value.as_str().map_or_else(|| value.to_string(), String::from);
    if text.len() > MAX_VALUE_BYTES {
        format!("{}…", &text[..text.floor_char_boundary(MAX_VALUE_BYTES)])
    } else {
        text
    }
}

fn describe(event: &Event) -> Option<String> {
    Some(match event {
        Event::CoordinatorStarted { generation, host, .. } => {
            format!("Coordinator {generation} started on {host}")
        }
        Event::ContainerLost { container, host, cause } => format!("Lost {container} on {host}: {cause}"),
        Event::CheckpointCommitted { number, superstep, bytes, pause, .. } => {
            format!(
                "Checkpoint {number} at superstep {superstep}: {}, with a pause of {pause:.3} s",
                ByteSize(*bytes)
            )
        }
        Event::Recovered { seconds, kept_tasks: Some(kept), .. } => {
            format!("Recovered in {seconds:.2} s; tasks kept: {kept}")
        }
        Event::Recovered { seconds, superstep, .. } => {
            format!("Recovered in {seconds:.2} s, from superstep {superstep}")
        }
        Event::StageStarted { name, tasks, .. } => format!("Began {name}; tasks: {tasks}"),
        Event::Notice { message } => message.clone(),
        Event::JobEnded { status } => format!("Ended: {status}"),
        _ => return None,
    })
}

/// Formats the figure of a job's progress: a small count as it is, and anything else to four digits.
pub fn figure_text(value: f64) -> String {
    if value.fract() == 0.0 && value.abs() < 1e6 { value.to_string() } else { format!("{value:.3e}") }
}

#[cfg(test)]
mod tests {
    use newt_protocol::{Activity, LoggedEvent, RankTimeline, Sample, TaskCounts};

    use super::*;

    #[test]
    fn users_text_stays_text() {
        let text = || String::from("\"><script>\n\\");
        let summary = Summary {
            program: Some(text()),
            error: Some(text()),
            job_dir: Some(text()),
            counters: [(text(), 1)].into(),
            result: Some(serde_json::json!({ text(): text() })),
            tasks: Some(TaskCounts { stage: text(), ..TaskCounts::default() }),
            ..Summary::default()
        };
        let lanes = vec![RankTimeline {
            rank: 0,
            container: text(),
            computing: 0.0,
            waiting: 0.0,
            slots: vec![Some(0)],
        }];
        let curve = vec![Sample { seconds: 0.0, value: 0.0 }; 2];
        let events = [
            Event::Notice { message: text() },
            Event::ContainerGranted {
                container: text(),
                host: text(),
                node: text(),
                logs: "javascript:x".into(),
            },
            Event::Measured(Box::new(Activity { figure: text(), curve, lanes, ..Activity::default() })),
        ];
        let snapshot = Snapshot::new(summary, events.map(|event| LoggedEvent { time: -1e300, event }).into());
        let page = snapshot.page(true);
        assert!(
            page.contains("&lt;script")
                && ["<script", "javascript", "NaN"].iter().all(|it| !page.contains(it)),
            "{page}"
        );
        assert!(snapshot.metrics().contains(r#"newt_counter{name="\"><script>\n\\"} 1"#));
    }
}
