//! Tells a last row of totals from a row of data.

/// What the rows so far add up to.
#[derive(Default)]
pub(super) struct Totals {
    /// For each column, its sum, and whether each of its cells was a number.
    columns: Vec<(f64, bool)>,
    rows: usize,
    /// The number of the last row, if it totals those above.
    pub(super) last: Option<usize>,
}

impl Totals {
    pub(super) fn add(&mut self, number: usize, cells: &[String]) {
        self.columns.resize(self.columns.len().max(cells.len()), (0.0, true));
        let is_a_label = |cell: &String| {
            let cell = cell.trim().trim_end_matches([':', 's', 'S']);
            ["total", "sum", "grand total"].iter().any(|label| cell.eq_ignore_ascii_case(label))
        };
        // In any language, the label is a word in a first column of numbers.
        let breaks_a_column = self.rows > 1
            && cells.first().is_some_and(|cell| self.columns[0].1 && !cell.trim().is_empty() && amount(cell).is_none());
        let mut holds_a_sum = false;
        for (cell, (sum, all_are_numbers)) in cells.iter().zip(&mut self.columns) {
            let own = amount(cell);
            holds_a_sum |= own.is_some_and(|own| own != 0.0 && (own - *sum).abs() < 0.005);
            *sum += own.unwrap_or(0.0);
            *all_are_numbers &= own.is_some();
        }
        self.last = (holds_a_sum && (breaks_a_column || cells.iter().any(is_a_label))).then_some(number);
        self.rows += 1;
    }
}

/// The number in a cell such as `$1,200.50`.
fn amount(cell: &str) -> Option<f64> {
    let digits = cell.trim_matches(|c: char| c.is_whitespace() || "$€£¥%".contains(c));
    digits.ends_with(|c: char| c.is_ascii_digit()).then(|| digits.replace(',', "").parse().ok())?
}
