//! Finds the bad rows among values that were decoded column by column.

use newt::Position;

use crate::Labels;
use crate::driver::RowCounts;
use crate::selection::{Block, Role, Selection};
use crate::text::fields::Field;
use crate::vertex::VertexSyntax;

/// Describes the `count` rows whose numbers have just been appended to a block, and holds their labels.
pub struct Appended {
    pub count: usize,
    pub labels: Vec<Labels>,
    /// Whether the selection allows all of the appended numbers.
    pub are_allowed: bool,
}

/// Removes the bad ones among the appended rows from `block`, and adds the rows' labels. The offset of `first` is the
/// first row's number in its file.
pub fn keep_good_rows(
    selection: &Selection,
    first: Position,
    Appended { count, labels, are_allowed }: Appended,
    block: &mut Block,
    counts: &mut RowCounts,
) {
    let (known, allows) =
        (block.numbers.first().map_or(0, |column| column.len() - count), selection.allows());
    let mut unchecked = Vec::new();
    for (slot, labels) in labels.into_iter().enumerate() {
        let (role, mut digits) = (selection.labels[slot].1, itoa::Buffer::new());
        let is_plain = labels.as_numbers().is_some()
            || role == Role::Vertex(VertexSyntax::Verbatim)
                && (0..count).all(|row| !labels.get(row, &mut digits).is_empty());
        match role == Role::Key || is_plain && selection.wanted.is_none() {
            true => block.labels[slot].append(&labels),
            false => unchecked.push((slot, labels)),
        }
    }
    let looks_at_rows = selection.demands.is_some_and(|demands| demands.not_all_zero);
    if unchecked.is_empty() && !looks_at_rows && are_allowed {
        return counts.good_rows(count);
    }
    let (mut kept, mut digits) = (known, itoa::Buffer::new());
    for row in 0..count {
        let bad_label = unchecked.iter().find_map(|(slot, labels)| {
            let field = Field { text: labels.get(row, &mut digits), is_quoted: false };
            selection.label(*slot, field).map(|label| label.append_to(&mut block.labels[*slot])).err()
        });
        let values = block.numbers.iter().map(|column| column[known + row]);
        let fault =
            bad_label.or_else(|| match values.clone().enumerate().find(|&(_, value)| !allows(value)) {
                Some((slot, value)) => Some(selection.number_fault(slot, &selection.refusal(value))),
                None => selection.fault_of_row(values).map(str::to_owned),
            });
        let Some(fault) = fault else {
            block.numbers.iter_mut().for_each(|column| column[kept] = column[known + row]);
            kept += 1;
            counts.good_rows(1);
            continue;
        };
        let at = Position { offset: first.offset + row as u64, ..first };
        if selection.bad_row(counts, at, fault).is_break() {
            break;
        }
    }
    block.numbers.iter_mut().for_each(|column| column.truncate(kept));
}
