//! The SVG files of clusterings, of `cg` and of `heat`.

use std::collections::BTreeSet;
use std::fs;

use newt_plot::Clusters;
use newt_programs::{Cg, Heat};
use roxmltree::{Document, Node};

use crate::support::{Files, run, succeed};

fn elements<'a>(svg: &'a Document, tag: &str) -> Vec<Node<'a, 'a>> {
    svg.descendants().filter(|node| node.has_tag_name(tag)).collect()
}

fn texts<'a>(svg: &'a Document) -> Vec<&'a str> {
    elements(svg, "text").iter().filter_map(Node::text).collect()
}

fn number(node: &Node, attribute: &str) -> f64 {
    node.attribute(attribute).unwrap().parse().unwrap()
}

/// Two clusters of two points, whose first points are the medoids.
fn two_clusters(title: &str, dimensions: usize, total_points: u64) -> String {
    let columns = vec![vec![0.0, 1.0, 10.0, 11.0]; dimensions];
    let (names, medoids) = (vec![title.to_owned(); dimensions], vec![vec![0.0, 10.0]; dimensions]);
    let plot = Clusters {
        title,
        names: &names,
        columns: &columns,
        clusters: &[0, 0, 1, 1],
        medoids: &medoids,
        total_points,
    };
    let mut svg = Vec::new();
    newt_plot::clusters(&mut svg, &plot).unwrap();
    String::from_utf8(svg).unwrap()
}

#[test]
fn clusters_have_a_colour_each_and_their_medoids_marked_in_any_dimension() {
    for dimensions in [1, 2, 3, 40] {
        let text = two_clusters("t", dimensions, 4);
        let svg = Document::parse(&text).unwrap();
        let points = elements(&svg, "circle");
        let colours: Vec<_> = points.iter().map(|point| point.attribute("fill")).collect();
        assert!(colours[0] == colours[1] && colours[1] != colours[2] && colours[2] == colours[3]);
        let x: Vec<f64> = points.iter().map(|point| number(point, "cx")).collect();
        assert!(((x[2] - x[0]) / (x[1] - x[0]) - 10.0).abs() < 0.05, "{x:?}");

        let medoids: Vec<_> =
            svg.descendants().filter(|node| node.attribute("class") == Some("medoid")).collect();
        assert_eq!(medoids.len(), 2);
        for (medoid, point) in medoids.iter().zip([points[0], points[2]]) {
            let place = format!("M{:.1} {:.1}m", number(&point, "cx"), number(&point, "cy"));
            assert!(medoid.attribute("d").unwrap().starts_with(&place));
        }
        assert_eq!(text.contains("principal components"), dimensions > 2);
        assert!(!text.contains("sample"));
    }
    assert!(two_clusters("t", 2, 900).contains("A sample of 4 of 900 points"));
}

#[test]
fn a_title_or_a_column_name_stays_text() {
    let text = two_clusters("</text><b a=\"1\">&amp; \0\u{1b}\n\u{ffff} größe", 2, 4);
    let svg = Document::parse(&text).unwrap();
    let shown = r#"</text><b a="1">&amp; \u{0}\u{1b}\n\u{ffff} größe"#;
    assert_eq!(texts(&svg).iter().filter(|text| **text == shown).count(), 3);
}

#[test]
fn cg_draws_each_iteration_down_to_the_tolerance_and_solves_as_without_a_plot() {
    let files = Files::new();
    let path = files.path("new/cg.svg");
    let outcome = succeed::<Cg>(&format!("--laplace 12 --plot {path}"), 3);
    assert!(outcome.parts == succeed::<Cg>("--laplace 12", 3).parts);
    let text = fs::read_to_string(path).unwrap();
    let svg = Document::parse(&text).unwrap();
    let line = elements(&svg, "polyline")[0].attribute("points").unwrap();
    let heights: Vec<f64> =
        line.split_whitespace().map(|point| point.split_once(',').unwrap().1.parse().unwrap()).collect();
    assert_eq!(outcome.result["iterations"], heights.len() - 1);
    let level = |label| {
        number(elements(&svg, "text").iter().find(|node| node.text() == Some(label)).unwrap(), "y") - 4.0
    };
    assert!((heights[0] - level("1e0")).abs() < 0.1);
    assert!(heights[heights.len() - 2] < level("1e-8") && heights[heights.len() - 1] >= level("1e-8"));
}

#[test]
fn cg_draws_a_solve_of_no_iterations_and_nothing_for_one_that_fails() {
    let files = Files::new();
    let (path, zero) = (files.path("cg.svg"), files.write("b", "0\n"));
    run::<Cg>(&format!("--laplace 8 --max-iterations 2 --plot {path}"), 2).unwrap_err();
    assert!(!fs::exists(&path).unwrap());
    succeed::<Cg>(&format!("--laplace 1 --rhs {zero} --plot {path}"), 2);
    let text = fs::read_to_string(path).unwrap();
    assert!(text.contains("at iteration 0") && !text.contains("NaN") && !text.contains("inf"), "{text}");
}

#[test]
fn heat_draws_the_middle_slice_with_x_across_and_y_up_on_any_ranks() {
    let files = Files::new();
    // Only x = 2, y = 0 of the middle slice is warm. The other slices are hotter.
    let value = |point: usize| if point / 9 == 1 { u8::from(point == 11) } else { 9 };
    let field = files.write("field", (0..27).map(|point| format!("{}\n", value(point))).collect::<String>());
    let drawn = BTreeSet::from([1, 2, 11].map(|ranks| {
        succeed::<Heat>(
            &format!("--size 3 --steps 0 --initial {field} --plot {}", files.path("h.svg")),
            ranks,
        );
        fs::read_to_string(files.path("h.svg")).unwrap()
    }));
    assert_eq!(drawn.len(), 1);
    let svg = Document::parse(drawn.first().unwrap()).unwrap();
    let patches: Vec<_> =
        elements(&svg, "g")[0].children().filter(|node| node.has_attribute("fill")).collect();
    // After the slice's four runs of cells comes the scale, from cold to hot.
    let (cold, hot) = (patches[4].attribute("fill"), patches.last().unwrap().attribute("fill"));
    assert!(patches[..4].iter().map(|patch| patch.attribute("fill")).eq([cold, hot, cold, cold]));
    assert_eq!(patches[1].attribute("d"), Some("M393.0 395.0H523.0V525.0H393.0z"));
    assert!(texts(&svg).contains(&"3 x 3 points in the slice at z = 0.500"));
}

#[test]
fn heat_draws_a_sample_of_a_large_slice() {
    let files = Files::new();
    succeed::<Heat>(&format!("--size 161 --steps 0 --plot {}", files.path("h.svg")), 2);
    assert!(fs::read_to_string(files.path("h.svg")).unwrap().contains("A sample of 160 x 160 of 161 x 161"));
}
