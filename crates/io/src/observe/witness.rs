//! Tells the run of each call as soon as rook sees it, so that a kill cannot make rook forget it.

use std::sync::{Arc, OnceLock};

use rook_core::observe::evidence::Call;

type Listener = Box<dyn Fn(Call) + Send + Sync>;

/// One attempt's, shared by its MCP proxy, its `{{tools_url}}` and its traces.
#[derive(Clone, Default)]
pub struct Witness(Arc<OnceLock<Listener>>);

impl Witness {
    pub fn listen(&self, listener: impl Fn(Call) + Send + Sync + 'static) {
        self.0.get_or_init(|| Box::new(listener));
    }

    pub(crate) fn saw(&self, call: &Call) {
        if let Some(listener) = self.0.get() {
            let Call { name, arguments, server, turn, .. } = call.clone();
            listener(Call { name, arguments, server, turn, ..Call::default() });
        }
    }
}
