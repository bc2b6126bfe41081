//! `verification_requires`: what must have been observable for a verdict to mean anything.

use crate::grade::verdict::{CriterionResult, Status};
use crate::observe::evidence::Evidence;

crate::yaml::sparse! {
    /// One item of `verification_requires`.
    pub struct Requirement {
        #[serde(rename = "type")]
        pub kind: String,
        pub field: Option<String>,
        pub server: Option<String>,
        pub op: Option<String>,
    }
}

pub(crate) fn unmet_requirements(requirements: &[Requirement], evidence: &Evidence) -> Vec<CriterionResult> {
    let unmet = requirements.iter().filter_map(|requirement| Some((requirement, why_unmet(requirement, evidence)?)));
    let result = |(n, (requirement, why)): (usize, (&Requirement, String))| {
        let words =
            [Some(&requirement.kind), requirement.field.as_ref(), requirement.server.as_ref(), requirement.op.as_ref()];
        let wanted = format!("requires {}", words.into_iter().flatten().cloned().collect::<Vec<_>>().join(" "));
        CriterionResult::required(format!("VERIFY-{:02}", n + 1), wanted, Status::UnableToVerify, why)
    };
    unmet.enumerate().map(result).collect()
}

fn why_unmet(requirement: &Requirement, evidence: &Evidence) -> Option<String> {
    match (requirement.kind.as_str(), &requirement.field, &requirement.server) {
        ("mcp", _, Some(server)) => {
            (!evidence.mcp_servers.contains(server)).then(|| format!("the MCP server `{server}` was not observed"))
        }
        ("agent_metadata", Some(field), _) => {
            let Some(value) = metadata(field, evidence) else { return Some(format!("`{field}` was not observed")) };
            let op = requirement.op.as_deref()?;
            match compare(value, op) {
                Some(true) => None,
                Some(false) => Some(format!("`{field}` is {value}, which is not {op}")),
                None => Some(format!("`{op}` is not a comparison such as `lte 4000`")),
            }
        }
        (kind, ..) => Some(format!("rook cannot tell whether a `{kind}` requirement is met")),
    }
}

fn metadata(field: &str, evidence: &Evidence) -> Option<f64> {
    let count = match field {
        "total_tokens" => evidence.usage.filter(|usage| !usage.at_least)?.total(),
        "input_tokens" => evidence.usage.filter(|usage| !usage.at_least)?.input_tokens,
        "output_tokens" => evidence.usage.filter(|usage| !usage.at_least)?.output_tokens,
        "latency_ms" => evidence.latency_ms,
        "turns" => evidence.turns as u64,
        _ => return None,
    };
    Some(count as f64)
}

fn compare(value: f64, op: &str) -> Option<bool> {
    let (relation, bound) = op.trim().split_once(' ')?;
    let order = value.partial_cmp(&bound.trim().parse().ok()?)?;
    Some(match relation {
        "lt" => order.is_lt(),
        "lte" => order.is_le(),
        "gt" => order.is_gt(),
        "gte" => order.is_ge(),
        "eq" => order.is_eq(),
        _ => return None,
    })
}
