//! How often a call is expected.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::text;

/// A number, or `{min, max}`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(into = "Value", try_from = "Value")]
pub struct Times {
    pub(super) min: usize,
    pub(super) max: Option<usize>,
}

impl Times {
    pub const NEVER: Self = Self::exactly(0);
    pub(super) const SOME: Self = Self { min: 1, max: None };

    pub const fn exactly(count: usize) -> Self {
        Self { min: count, max: Some(count) }
    }

    pub(super) fn allows(self, count: usize) -> bool {
        count >= self.min && self.max.is_none_or(|max| count <= max)
    }

    /// Whether calls that went unseen could not change the outcome.
    pub(super) fn is_settled_by(self, count: usize) -> bool {
        self.max.map_or(count >= self.min, |max| count > max)
    }

    /// As the end of "is called".
    pub(super) fn described(self) -> String {
        match (self.min, self.max) {
            (1, None) => String::new(),
            (min, None) => format!(" at least {}", text::count(min, "time")),
            (min, Some(max)) if min == max => format!(" exactly {}", text::count(max, "time")),
            (0, Some(max)) => format!(" at most {}", text::count(max, "time")),
            (min, Some(max)) => format!(" from {min} to {max} times"),
        }
    }
}

impl From<Times> for Value {
    fn from(Times { min, max }: Times) -> Self {
        max.map_or(json!({"min": min}), |max| if min == max { min.into() } else { json!({"min": min, "max": max}) })
    }
}

impl TryFrom<Value> for Times {
    type Error = &'static str;

    fn try_from(written: Value) -> Result<Self, Self::Error> {
        const FORM: &str = "`times` is a whole number, or `{min, max}`";
        let number = |value: &Value| crate::json::as_text(value).trim().parse().map_err(|_| FORM);
        let Some(range) = written.as_object() else { return number(&written).map(Self::exactly) };
        let min = range.get("min").map_or(Ok(0), number)?;
        match range.get("max").map(number).transpose()? {
            _ if range.keys().any(|key| key != "min" && key != "max") => Err(FORM),
            None if min == 0 => Err("any number of calls would meet this `times`"),
            Some(max) if max < min => Err("`max` is below `min`"),
            max => Ok(Self { min, max }),
        }
    }
}
