//! `pam`, on public sets of points and at the edges.

use std::fs;
use std::io::Write;

use flate2::write::GzEncoder;
use newt_programs::Pam;
use serde_json::json;

use crate::clustering::{
    assert_consistent, assert_fails, check_edges, cluster, loss, medoids_file, numbers, parts, samples,
    sorted_blobs,
};
use crate::support::{Files, parse, shared_data, succeed};

#[test]
fn swap_comes_close_to_the_best_known_loss_of_every_public_set() {
    for sample in samples() {
        for known in sample.facts["results"].as_array().unwrap() {
            let outcome = succeed::<Pam>(&format!("{} --k {}", sample.options, known["k"]), 2);
            assert_consistent(&outcome);
            assert_eq!(outcome.result["points"], sample.facts["n"]);
            assert_eq!(outcome.result["converged"], true);
            let (yardstick, slack) = match known.get("fasterpam_best") {
                Some(best) => (best, 0.005),
                None => (&known["nearest_to_true_centres"], 0.02),
            };
            let ratio = loss(&outcome) / yardstick["total_loss"].as_f64().unwrap();
            println!("{}, k = {}: {ratio:.5} times the yardstick", sample.name, known["k"]);
            assert!((ratio - 1.0).abs() <= slack, "{}, k = {}: {ratio}", sample.name, known["k"]);
        }
    }
}

#[test]
fn ruspini_gives_the_medoids_that_r_publishes() {
    let Some(sample) = samples().into_iter().find(|sample| sample.name.contains("ruspini")) else { return };
    let file = shared_data().unwrap().join(&sample.name);
    let published = sample.facts["published"].as_array().unwrap();
    let of_pam: Vec<_> = published.iter().filter(|run| run["method"] == "R cluster::pam").collect();
    assert_eq!(of_pam.len(), 3);
    for run in of_pam {
        let outcome = cluster::<Pam>(&format!("--input {} --k {}", file.display(), run["k"]));
        let from_one: Vec<_> = numbers(&outcome.result["medoids"]).iter().map(|row| row + 1).collect();
        assert_eq!(from_one, numbers(&run["medoid_rows_1based"]));
        assert_eq!(outcome.result["columns"], json!([2, 3]));
        assert!((loss(&outcome) / 75.0 - run["mean_loss"].as_f64().unwrap()).abs() < 1e-5);
    }
}

#[test]
fn variants_of_a_sample_file_give_the_clean_answer() {
    let Some(data) = shared_data() else { return };
    let clean = fs::read_to_string(data.join("points/iris.csv")).unwrap();
    let (header, body) = clean.split_once('\n').unwrap();
    let files = Files::new();
    let answer = |path: String| {
        let outcome = succeed::<Pam>(&format!("--input {path} --k 3"), 3);
        (parts(&outcome), medoids_file(&outcome).to_owned())
    };
    let expected = answer(files.write("clean.csv", &clean));

    let quoted: String = clean.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\""))).collect();
    let indexed: String = body.lines().enumerate().map(|(row, line)| format!("{row},{line}\n")).collect();
    for (name, text) in [
        ("windows", format!("\u{feff}{}", clean.replace('\n', "\r\n"))),
        ("semicolons", clean.replace(',', ";").replace('.', ",")),
        ("tabs", clean.replace(',', "\t")),
        ("blanks", clean.replace(',', "   ")),
        ("no-header", body.trim_end().to_owned()),
        ("comments", format!("# Fisher, 1936\n\n{}", clean.replace("\n6.3,3.3", "\n\n# more\n6.3,3.3"))),
        ("title", format!("Iris measurements\n\n{clean}")),
        ("quoted", quoted),
        ("pandas", format!(",{header}\n{indexed}")),
    ] {
        assert!(answer(files.write(name, text)) == expected, "{name}");
    }

    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(clean.as_bytes()).unwrap();
    assert!(answer(files.write("iris.csv.gz", gzip.finish().unwrap())) == expected);
    for (part, lines) in body.lines().collect::<Vec<_>>().chunks(40).enumerate() {
        files.write(&format!("parts/part-{part}"), format!("{header}\n{}\n", lines.join("\n")));
    }
    assert!(answer(files.path("parts")) == expected);
}

#[test]
fn both_methods_cope_with_the_edges_from_every_start() {
    for method in ["swap", "alternating"] {
        for init in ["build", "random"] {
            check_edges::<Pam>(&format!("--method {method} --init {init}"));
        }
    }
}

#[test]
fn no_method_or_metric_depends_on_the_ranks() {
    let files = Files::new();
    let input = files.write("in.csv", sorted_blobs(6, 150));
    for method in ["swap", "alternating"] {
        for metric in ["euclidean", "manhattan", "cosine", "euclidean --standardize"] {
            let outcome =
                cluster::<Pam>(&format!("--input {input} --k 5 --method {method} --metric {metric}"));
            assert_eq!(outcome.result["converged"], true);
        }
    }
}

#[test]
fn max_iterations_stops_the_search() {
    let files = Files::new();
    let input = files.write("in.csv", sorted_blobs(4, 100));
    for method in ["swap", "alternating"] {
        let options = format!("--input {input} --k 4 --method {method} --init first --max-iterations");
        let [none, one] = [0, 1].map(|most| cluster::<Pam>(&format!("{options} {most}")));
        assert_eq!(numbers(&none.result["medoids"]), [0, 1, 2, 3]);
        assert_eq!((&one.result["iterations"], &one.result["converged"]), (&json!(1), &json!(false)));
        assert!(loss(&one) < loss(&none));
    }
}

#[test]
fn the_first_rows_that_differ_are_the_start() {
    let files = Files::new();
    let input = files.write("in.csv", "1,1\n1,1\n1,1\n4,5\n");
    let outcome = cluster::<Pam>(&format!("--input {input} --k 2 --init first --max-iterations 0"));
    assert_eq!(parts(&outcome), "0\t0\t0.0\n1\t0\t0.0\n2\t0\t0.0\n3\t1\t0.0\n");
}

#[test]
fn skipped_rows_keep_their_numbers() {
    let files = Files::new();
    let input = files.write("in.csv", "x,y\nNA,1\n0,0\n0,1\n0,2\n7,\n9,0\n9,1.5\n9,3\n1,NA\n");
    assert_fails::<Pam>(&format!("--input {input} --k 2"), &["in.csv", "2"]);
    let outcome = cluster::<Pam>(&format!("--input {input} --k 2 --skip-bad-rows"));
    let lines = "0 -1 NaN,1 0 1.0,2 0 0.0,3 0 1.0,4 -1 NaN,5 1 1.5,6 1 0.0,7 1 1.5,8 -1 NaN,";
    assert_eq!(parts(&outcome), lines.replace(' ', "\t").replace(',', "\n"));
    assert_eq!(medoids_file(&outcome), "0\t2\t0\t1\n1\t6\t9\t1.5\n");
    assert_eq!((&outcome.result["points"], &outcome.result["skipped_rows"]), (&json!(6), &json!(3)));
}

#[test]
fn the_medoids_file_has_the_values_of_the_input_whatever_was_done_to_them() {
    let files = Files::new();
    let input = files.write("in.csv", "300,0.1\n200,0.25\n100,0.4\n");
    for options in ["--standardize", "--metric cosine"] {
        let outcome = cluster::<Pam>(&format!("--input {input} --k 1 {options}"));
        assert_eq!(medoids_file(&outcome), "0\t1\t200\t0.25\n", "{options}");
        assert!(loss(&outcome) < 5.0, "{options}");
    }
}

#[test]
fn the_medoids_file_names_its_columns() {
    let files = Files::new();
    for (text, options, names) in [
        ("name,=width,height\na,1,2\nb,3,4\n", "", "'=width\theight"),
        ("1,2,3\n", "--columns 1,3", "column 1\tcolumn 3"),
        ("word\n", "--metric hamming", "text"),
    ] {
        let outcome = succeed::<Pam>(&format!("--input {} --k 1 {options}", files.write("in.csv", text)), 2);
        assert!(
            outcome.files["_medoids.tsv"].starts_with(format!("cluster\trow\t{names}\n").as_bytes()),
            "{text}"
        );
    }
}

#[test]
fn the_cosine_refuses_a_row_without_a_direction() {
    let files = Files::new();
    let options = format!("--input {} --k 1 --metric cosine", files.write("in.csv", "4,8\n0,0\n2,4\n"));
    assert_fails::<Pam>(&options, &["in.csv", "2", "zero"]);
    assert_fails::<Pam>(&format!("{options} --standardize"), &["in.csv", "row 2", "mean"]);
}

#[test]
fn lines_of_text_are_clustered_and_stay_text() {
    let files = Files::new();
    let input = files.write("in.txt", "=1+2\nkühl\n=1+3\nkuhl\n=2+2\nkühn\n");
    for metric in ["hamming", "levenshtein"] {
        let outcome = cluster::<Pam>(&format!("--input {input} --k 2 --metric {metric}"));
        assert_eq!(medoids_file(&outcome), "0\t0\t'=1+2\n1\t1\tkühl\n");
        assert_eq!((loss(&outcome), &outcome.result["columns"]), (4.0, &json!(null)));
    }
    let uneven = files.write("uneven.txt", "kitten\nsitten\nsitting\n");
    assert_eq!(loss(&cluster::<Pam>(&format!("--input {uneven} --k 1 --metric levenshtein"))), 3.0);
    assert_fails::<Pam>(&format!("--input {uneven} --k 1 --metric hamming"), &["uneven.txt", "3"]);
}

#[test]
fn options_that_make_no_sense_are_refused() {
    for (options, cause) in [
        ("--k 0", "--k"),
        ("--k 2 --metric hamming --standardize", "--standardize"),
        ("--k 2 --metric levenshtein --plot a.svg", "--plot"),
    ] {
        let error = parse::<Pam>(&format!("--input a {options}")).unwrap_err().to_string();
        assert!(error.contains(cause), "{options}: {error}");
    }
}
