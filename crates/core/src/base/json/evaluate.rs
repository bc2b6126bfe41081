//! Evaluates a parsed JSONPath query as RFC 9535 defines it.
//!
//! The library's own evaluator gets nested filters wrong, builds the path of every node that it passes, and has no
//! bound on its work. So only its parser is used.

use super::value::holds_one_of;
use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::cmp::Ordering;

use super::value::children;
use jsonpath_rust::parser::model::{
    Comparable, Comparison, Filter, FilterAtom, FnArg, Literal, Segment, Selector, SingularQuery, SingularQuerySegment,
    Test, TestFunction,
};
use serde_json::Value;

/// The functions that the parser takes beyond the standard's, each of a value or list and a list.
pub(super) const EXTENSIONS: [&str; 5] = ["in", "nin", "none_of", "any_of", "subset_of"];
/// How many nodes one query may visit. Each is held for a time, so this bounds its memory too.
const MOST_STEPS: usize = 4_000_000;

/// A match, with the map or list that holds it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Node<'a> {
    pub(crate) value: &'a Value,
    pub(crate) parent: Option<&'a Value>,
}

/// One evaluation of one query.
pub(super) struct Evaluation<'a> {
    root: &'a Value,
    steps: Cell<usize>,
    /// The last pattern that was compiled, since a filter tries one on every item.
    regex: RefCell<Option<(String, Option<fancy_regex::Regex>)>>,
    watched: &'a [&'a Value],
    /// A filter has tested what one of the `watched` values holds.
    has_tested: Cell<bool>,
}

/// A value, or the standard's "nothing".
type Operand<'a> = Option<Cow<'a, Value>>;

impl<'a> Evaluation<'a> {
    pub(super) fn new(root: &'a Value) -> Self {
        Self { root, steps: Cell::new(0), regex: RefCell::new(None), watched: &[], has_tested: Cell::new(false) }
    }

    /// The matches in `root`, unless they could be others if the strings and numbers in `watched` were.
    pub(super) fn steady_matches(
        root: &'a Value,
        segments: &[Segment],
        watched: &'a [&'a Value],
    ) -> Option<Vec<Node<'a>>> {
        let evaluation = Self { watched, ..Self::new(root) };
        let found = evaluation.select(segments, root);
        (!evaluation.has_tested.get()).then_some(found)
    }

    fn note_test(&self, tested: &Value) {
        if !self.watched.is_empty() && holds_one_of(tested, self.watched) {
            self.has_tested.set(true);
        }
    }

    /// Whether `filter` fails whatever the watched values hold.
    fn always_fails(&self, filter: &Filter, current: &'a Value) -> bool {
        let before = self.has_tested.replace(false);
        let fails = !self.holds(filter, current);
        !self.has_tested.replace(before) && fails
    }

    /// Whether it gave up, so that its result means nothing.
    pub(super) fn is_exhausted(&self) -> bool {
        self.steps.get() > MOST_STEPS
    }

    fn spend(&self, steps: usize) -> bool {
        self.steps.set(self.steps.get().saturating_add(steps));
        !self.is_exhausted()
    }

    pub(super) fn select(&self, segments: &[Segment], start: &'a Value) -> Vec<Node<'a>> {
        let mut nodes = vec![Node { value: start, parent: None }];
        for segment in segments {
            let mut next = Vec::new();
            for node in nodes {
                self.apply(segment, node.value, &mut next);
            }
            nodes = next;
        }
        nodes
    }

    fn apply(&self, segment: &Segment, value: &'a Value, found: &mut Vec<Node<'a>>) {
        if !self.spend(1) {
            return;
        }
        match segment {
            Segment::Selector(selector) => self.pick(selector, value, found),
            Segment::Selectors(selectors) => {
                for selector in selectors {
                    self.pick(selector, value, found);
                }
            }
            Segment::Descendant(inner) => {
                self.apply(inner, value, found);
                for child in children(value).filter(|child| child.is_array() || child.is_object()) {
                    self.apply(segment, child, found);
                }
            }
        }
    }

    fn pick(&self, selector: &Selector, parent: &'a Value, found: &mut Vec<Node<'a>>) {
        let node = |value| Node { value, parent: Some(parent) };
        let before = found.len();
        match selector {
            Selector::Name(name) => found.extend(parent.get(name).map(node)),
            Selector::Wildcard => found.extend(children(parent).map(node)),
            Selector::Index(index) => found.extend(item(parent, *index).map(node)),
            Selector::Slice(start, end, step) => {
                let items = parent.as_array().map_or(&[][..], Vec::as_slice);
                found.extend(slice(items.len() as i64, *start, *end, step.unwrap_or(1)).map(|n| node(&items[n])));
            }
            Selector::Filter(filter) => {
                found.extend(children(parent).filter(|child| self.spend(1) && self.holds(filter, child)).map(node));
            }
        }
        self.spend(found.len() - before);
    }

    fn holds(&self, filter: &Filter, current: &'a Value) -> bool {
        match filter {
            Filter::Or(filters) => filters.iter().any(|filter| self.holds(filter, current)),
            Filter::And(filters)
                if !self.watched.is_empty() && filters.iter().any(|own| self.always_fails(own, current)) =>
            {
                false
            }
            Filter::And(filters) => filters.iter().all(|filter| self.holds(filter, current)),
            Filter::Atom(FilterAtom::Filter { expr, not }) => self.holds(expr, current) != *not,
            Filter::Atom(FilterAtom::Test { expr, not }) => self.passes(expr, current) != *not,
            Filter::Atom(FilterAtom::Comparison(comparison)) => self.compare(comparison, current),
        }
    }

    fn passes(&self, test: &Test, current: &'a Value) -> bool {
        match test {
            Test::Function(function) => self.call(function, current).is_some_and(|result| *result == true),
            query => !self.nodes_of(query, current).is_empty(),
        }
    }

    fn nodes_of(&self, query: &Test, current: &'a Value) -> Vec<Node<'a>> {
        match query {
            Test::RelQuery(segments) => self.select(segments, current),
            Test::AbsQuery(query) => self.select(&query.segments, self.root),
            Test::Function(_) => Vec::new(),
        }
    }

    fn compare(&self, comparison: &Comparison, current: &'a Value) -> bool {
        use Comparison::{Eq, Gt, Gte, Lt, Lte, Ne};
        let (Eq(left, right)
        | Ne(left, right)
        | Gt(left, right)
        | Gte(left, right)
        | Lt(left, right)
        | Lte(left, right)) = comparison;
        let left = self.operand(left, current);
        let right = self.operand(right, current);
        let order = match (left.as_deref(), right.as_deref()) {
            (None, None) => Some(Ordering::Equal),
            (Some(left), Some(right)) => order(left, right, &|tested| self.note_test(tested)),
            _ => None,
        };
        match comparison {
            Eq(..) => order.is_some_and(Ordering::is_eq),
            Ne(..) => !order.is_some_and(Ordering::is_eq),
            Gt(..) => order.is_some_and(Ordering::is_gt),
            Gte(..) => order.is_some_and(Ordering::is_ge),
            Lt(..) => order.is_some_and(Ordering::is_lt),
            Lte(..) => order.is_some_and(Ordering::is_le),
        }
    }

    fn operand(&self, comparable: &Comparable, current: &'a Value) -> Operand<'a> {
        let (start, segments) = match comparable {
            Comparable::Literal(literal) => return Some(Cow::Owned(value_of(literal))),
            Comparable::Function(function) => return self.call(function, current),
            Comparable::SingularQuery(SingularQuery::Current(segments)) => (current, segments),
            Comparable::SingularQuery(SingularQuery::Root(segments)) => (self.root, segments),
        };
        let descend = |value: &'a Value, segment: &SingularQuerySegment| match segment {
            SingularQuerySegment::Name(name) => value.get(name),
            SingularQuerySegment::Index(index) => item(value, *index),
        };
        segments.iter().try_fold(start, descend).map(Cow::Borrowed)
    }

    fn argument(&self, argument: &FnArg, current: &'a Value) -> Operand<'a> {
        let value = match argument {
            FnArg::Literal(literal) => Some(Cow::Owned(value_of(literal))),
            FnArg::Filter(filter) => Some(Cow::Owned(self.holds(filter, current).into())),
            FnArg::Test(test) => match (&**test, self.nodes_of(test, current).as_slice()) {
                (Test::Function(function), _) => self.call(function, current),
                (_, [only]) => Some(Cow::Borrowed(only.value)),
                _ => None,
            },
        };
        value.inspect(|value| self.note_test(value))
    }

    fn call(&self, function: &TestFunction, current: &'a Value) -> Operand<'a> {
        let result: Value = match function {
            TestFunction::Value(argument) => return self.argument(argument, current),
            TestFunction::Length(argument) => match &*self.argument(argument, current)? {
                Value::String(text) => text.chars().count().into(),
                Value::Array(items) => items.len().into(),
                Value::Object(map) => map.len().into(),
                _ => return None,
            },
            TestFunction::Count(FnArg::Test(query)) => self.nodes_of(query, current).len().into(),
            TestFunction::Count(_) => return None,
            TestFunction::Match(text, pattern) => self.matches(text, pattern, true, current)?.into(),
            TestFunction::Search(text, pattern) => self.matches(text, pattern, false, current)?.into(),
            TestFunction::Custom(name, arguments) => self.extension(name, arguments, current)?.into(),
        };
        Some(Cow::Owned(result))
    }

    fn matches(&self, text: &FnArg, pattern: &FnArg, whole: bool, current: &'a Value) -> Option<bool> {
        let text = self.argument(text, current)?;
        let pattern = self.argument(pattern, current)?;
        // With `R`, a dot matches neither kind of line break, as the standard has it.
        let source =
            if whole { format!("(?R)\\A(?:{})\\z", pattern.as_str()?) } else { format!("(?R){}", pattern.as_str()?) };
        let mut last = self.regex.borrow_mut();
        if last.as_ref().is_none_or(|(known, _)| *known != source) {
            self.spend(1000);
            *last = Some((source.clone(), fancy_regex::Regex::new(&source).ok()));
        }
        let text = text.as_str()?;
        self.spend(text.len() / 64);
        let matched = last.as_ref()?.1.as_ref()?.is_match(text);
        // A pattern at its backtrack limit has decided nothing.
        matched.inspect_err(|_| _ = self.spend(MOST_STEPS)).ok()
    }

    fn extension(&self, name: &str, arguments: &[FnArg], current: &'a Value) -> Option<bool> {
        let [left, list] = arguments else { return None };
        let left = self.argument(left, current)?;
        let list = self.argument(list, current)?;
        let list = list.as_array()?;
        let is_listed = |value: &Value| self.spend(list.len()) && list.contains(value);
        Some(match name {
            "in" => is_listed(&left),
            "nin" => !is_listed(&left),
            "any_of" => left.as_array()?.iter().any(is_listed),
            "none_of" => !left.as_array()?.iter().any(is_listed),
            _ => left.as_array()?.iter().all(is_listed),
        })
    }
}

/// A negative index counts from the end.
fn item(list: &Value, index: i64) -> Option<&Value> {
    let items = list.as_array()?;
    let from_start = if index < 0 { items.len() as i64 + index } else { index };
    items.get(usize::try_from(from_start).ok()?)
}

fn slice(length: i64, start: Option<i64>, end: Option<i64>, step: i64) -> impl Iterator<Item = usize> {
    let from_start = |index: i64| if index < 0 { length + index } else { index };
    let forwards = step > 0;
    let (least, most) = if forwards { (0, length) } else { (-1, length - 1) };
    let first = start.map_or(if forwards { least } else { most }, |start| from_start(start).clamp(least, most));
    let stop = end.map_or(if forwards { most } else { least }, |end| from_start(end).clamp(least, most));
    let indexes = std::iter::successors((step != 0).then_some(first), move |index| index.checked_add(step));
    indexes.take_while(move |index| if forwards { *index < stop } else { *index > stop }).map(|index| index as usize)
}

fn value_of(literal: &Literal) -> Value {
    match literal {
        Literal::Int(number) => (*number).into(),
        Literal::Float(number) => (*number).into(),
        Literal::String(text) => text.as_str().into(),
        Literal::Bool(flag) => (*flag).into(),
        Literal::Null => Value::Null,
    }
}

/// Only numbers and strings have an order. Other values are equal or not comparable. Each number and string that is
/// compared with another goes to `on_test`.
fn order(left: &Value, right: &Value, on_test: &dyn Fn(&Value)) -> Option<Ordering> {
    if std::ptr::eq(left, right) {
        return Some(Ordering::Equal);
    }
    if let (Value::Number(_), Value::Number(_)) | (Value::String(_), Value::String(_)) = (left, right) {
        [left, right].into_iter().for_each(on_test);
    }
    let all_equal = |pairs: &mut dyn Iterator<Item = Option<(&Value, &Value)>>| {
        let mut orders = pairs.map(|pair| pair.and_then(|(left, right)| order(left, right, on_test)));
        orders.all(|order| order == Some(Ordering::Equal))
    };
    let is_equal = match (left, right) {
        (Value::Number(a), Value::Number(b)) => match a.as_i128().zip(b.as_i128()) {
            Some((a, b)) => return Some(a.cmp(&b)),
            None => return a.as_f64()?.partial_cmp(&b.as_f64()?),
        },
        (Value::String(a), Value::String(b)) => return Some(a.cmp(b)),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && all_equal(&mut a.iter().zip(b).map(Some)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && all_equal(&mut a.iter().map(|(key, item)| Some((item, b.get(key)?))))
        }
        _ => left == right,
    };
    is_equal.then_some(Ordering::Equal)
}
