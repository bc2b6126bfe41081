//! How shares and costs are written.

/// Rounds so that only all reads as 100%, and only none as 0%.
pub fn percent(share: Option<f64>) -> String {
    match share {
        None => "n/a".into(),
        Some(share) if share > 0.0 && share < 1.0 => {
            format!("{:.1}%", (share * 100.0).clamp(0.1, 99.9)).replace(".0%", "%")
        }
        Some(share) => format!("{:.0}%", share * 100.0),
    }
}

pub fn percent_range([low, high]: [f64; 2]) -> String {
    format!("{} to {}", percent(Some(low)), percent(Some(high)))
}

/// A cost with its first four digits, and never fewer than two decimals.
pub fn amount(cost: f64) -> String {
    let decimals = if cost > 0.0 { (3.0 - cost.log10().floor()).clamp(2.0, 9.0) as usize } else { 2 };
    let text = format!("{cost:.decimals$}");
    text[..text.trim_end_matches('0').len().max(text.len() - (decimals - 2))].to_owned()
}

/// Whether chance could explain a change in the pass rate, by the sign test's `p_value`.
pub(super) fn by_chance(is_significant: bool, p_value: f64) -> String {
    let p = if p_value < 0.001 { "< 0.001".into() } else { format!("= {p_value:.3}") };
    format!(
        "a change {} (p {p})",
        if is_significant { "too large to be chance" } else { "in too few scenarios to rule out chance" }
    )
}
