//! What a hook or a function returns: one map that lists its reply, its calls and its usage.

use serde_json::Value;

use super::ending;
use super::places::{Placed, UnreadLog};
use super::rules::ResponseRules;
use crate::json;
use crate::observe::evidence::Unread;
use crate::observe::evidence::call_shape::CallShape;

/// What such a map holds beyond the keys that rook reads.
pub struct Listing {
    pub unread: Vec<Unread>,
    /// The plain sign of an error in it.
    pub error: Option<String>,
}

impl Listing {
    /// `read` are the keys that are read whole. Of `calls`, only each call's own parts are.
    pub(crate) fn of(map: &Value, read: &[&str], rules: &ResponseRules) -> Self {
        let mut placed = Placed::by_rule(map, rules.ignore.as_ref(), false);
        read.iter().filter_map(|key| map.get(key)).for_each(|value| placed.add(value));
        for (item, shape) in json::items(&map["calls"]).iter().filter_map(|item| Some((item, CallShape::of(item)?))) {
            let labels =
                ["id", "server", "error", "state", "type"].into_iter().chain(shape.output).map(|key| &item[key]);
            labels.chain([shape.written_name(), shape.written_arguments()]).for_each(|part| placed.add(part));
        }
        let mut log = UnreadLog::default();
        log.read("", map, &placed);
        let error = ending::error_sign(map, false, &placed);
        let described = |sign: &Value| if *sign == false { "`success` is false".into() } else { json::as_text(sign) };
        Self { unread: log.finish(), error: error.map(described) }
    }
}
