//! A short coloured label, such as a verdict.

use rook_core::run::report::{GateResult, Standing};
use serde::Serialize;

#[derive(Serialize)]
pub(crate) struct Badge {
    pub tone: Standing,
    pub text: String,
}

impl From<Standing> for Badge {
    fn from(standing: Standing) -> Self {
        Self { tone: standing, text: standing.name().into() }
    }
}

impl From<&GateResult> for Badge {
    fn from(gate: &GateResult) -> Self {
        Self { tone: if gate.passed { Standing::Pass } else { Standing::Fail }, text: gate.sentence() }
    }
}
