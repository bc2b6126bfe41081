//! Paths into JSON, as profiles and checks write them.

use jsonpath_rust::parser::model::{
    Comparable, Comparison, Filter, FilterAtom, FnArg, Literal, Segment, Selector, Test, TestFunction,
};
use serde_json::Value;

use super::evaluate::{EXTENSIONS, Evaluation, Node};
use super::exact::as_text;
use super::value::leaves;
use crate::{Problem, Result, text};

/// The matches of one path may come to so many bytes more than the value that they were found in.
const MOST_EXTRA_BYTES: usize = 16 << 20;

/// RFC 9535 paths, parsed once. The first that matches wins.
#[derive(Debug, Clone)]
pub struct JsonPath {
    choices: Vec<Vec<Segment>>,
    pub(crate) source: String,
}

impl JsonPath {
    pub fn parse(source: &str) -> Result<Self> {
        Self::any_of(&[source.to_owned()])
    }

    pub(crate) fn any_of(sources: &[String]) -> Result<Self> {
        let choices = sources.iter().map(|source| parse_one(source)).collect::<Result<_>>()?;
        Ok(Self { choices, source: sources.join(" or ") })
    }

    /// The matches that are not null.
    pub(crate) fn nodes<'a>(&self, value: &'a Value) -> Vec<Node<'a>> {
        self.each_choice(value).find(|found| !found.is_empty()).unwrap_or_default()
    }

    /// The matches of each choice in turn.
    pub(crate) fn each_choice<'a>(&self, value: &'a Value) -> impl Iterator<Item = Vec<Node<'a>>> {
        self.choices.iter().map(move |segments| {
            let mut found = Evaluation::new(value).select(segments, value);
            found.retain(|node| !node.value.is_null());
            found
        })
    }

    /// The matches of every choice, unless they could be others if the strings and numbers in `watched` were.
    pub(crate) fn steady_matches<'a>(&self, value: &'a Value, watched: &'a [&'a Value]) -> Option<Vec<&'a Value>> {
        let of_each = self.choices.iter().map(|segments| Evaluation::steady_matches(value, segments, watched));
        let found = of_each.collect::<Option<Vec<_>>>()?.into_iter().flatten();
        Some(found.map(|node| node.value).filter(|value| !value.is_null()).collect())
    }

    /// The values of [`JsonPath::nodes`].
    pub fn select<'a>(&self, value: &'a Value) -> Vec<&'a Value> {
        self.nodes(value).into_iter().map(|node| node.value).collect()
    }

    pub(crate) fn select_with_nulls<'a>(&self, value: &'a Value) -> Vec<&'a Value> {
        let mut of_each = self.choices.iter().map(|segments| Evaluation::new(value).select(segments, value));
        let found = of_each.find(|found| !found.is_empty()).unwrap_or_default();
        found.into_iter().map(|node| node.value).collect()
    }

    pub fn first<'a>(&self, value: &'a Value) -> Option<&'a Value> {
        Some(self.nodes(value).first()?.value)
    }

    /// The matches as text, joined by `separator`.
    pub fn text(&self, value: &Value, separator: &str) -> Option<String> {
        let found = self.select(value);
        (!found.is_empty()).then(|| found.into_iter().map(as_text).collect::<Vec<_>>().join(separator))
    }

    /// Fails if the search of `value` would be given up, or its matches would far outweigh it. Nothing may be concluded
    /// from a path until this has passed.
    pub(crate) fn ensure_affordable(&self, value: &Value) -> Result<(), String> {
        // Names, indexes and wildcards alone pass each node once at most.
        let is_linear =
            |segment: &Segment| matches!(segment, Segment::Selector(one) if !matches!(one, Selector::Filter(_)));
        for segments in self.choices.iter().filter(|segments| !segments.iter().all(is_linear)) {
            let evaluation = Evaluation::new(value);
            let found = evaluation.select(segments, value);
            let room = weight(value) + MOST_EXTRA_BYTES;
            let fits = found.iter().try_fold(room, |room, node| room.checked_sub(weight(node.value))).is_some();
            if evaluation.is_exhausted() || !fits {
                return Err(format!("`{}` matches too much of it to be followed; use a narrower path", self.source));
            }
        }
        Ok(())
    }

    /// The same path with every item in place of each that an index picks. `None` if it has no index.
    pub(crate) fn with_every_item(&self) -> Option<Self> {
        let mut every = self.clone();
        for segment in every.choices.iter_mut().flatten() {
            if let Segment::Selector(selector @ Selector::Index(_)) = segment {
                *selector = Selector::Wildcard;
            }
        }
        (every.choices != self.choices).then_some(every)
    }

    /// Whether a choice ends in one of these keys.
    pub(crate) fn ends_in(&self, keys: &[&str]) -> bool {
        let is_one =
            |last: &Segment| matches!(last, Segment::Selector(Selector::Name(name)) if keys.contains(&name.as_str()));
        self.choices.iter().filter_map(|segments| segments.last()).any(is_one)
    }

    /// Whether its first key is not in `value` at all, and the whole path matches further down.
    pub(crate) fn matches_only_deeper(&self, value: &Value) -> bool {
        self.choices.iter().any(|segments| match segments.split_first() {
            Some((first @ Segment::Selector(Selector::Name(name)), rest)) if value.get(name).is_none() => {
                let anywhere = [&[Segment::Descendant(Box::new(first.clone()))], rest].concat();
                Evaluation::new(value).select(&anywhere, value).iter().any(|node| !node.value.is_null())
            }
            _ => false,
        })
    }

    /// The path of the list that this one selects items from.
    pub(crate) fn list(&self) -> Self {
        let parent = |segments: &Vec<Segment>| {
            let picks_items = |segment: &Segment| !matches!(segment, Segment::Selector(Selector::Name(_)));
            segments[..segments.iter().rposition(picks_items).unwrap_or(segments.len())].to_vec()
        };
        Self { choices: self.choices.iter().map(parent).collect(), source: self.source.clone() }
    }

    /// The first match, if it is a list.
    pub(crate) fn list_mut<'a>(&self, value: &'a mut Value) -> Option<&'a mut Vec<Value>> {
        fn at(value: &mut Value, address: *const Value) -> Option<&mut Value> {
            if std::ptr::eq(value, address) {
                return Some(value);
            }
            match value {
                Value::Array(items) => items.iter_mut().find_map(|item| at(item, address)),
                Value::Object(map) => map.values_mut().find_map(|item| at(item, address)),
                _ => None,
            }
        }
        let address: *const Value = self.first(value)?;
        at(value, address)?.as_array_mut()
    }

    /// Why this path found nothing in `value`, naming what is there.
    pub(crate) fn miss(&self, value: &Value) -> String {
        let keys: Vec<String> = leaves(value).into_iter().take(200).map(|(path, _)| path).collect();
        let shown: Vec<_> = keys.iter().take(12).map(|path| path.trim_start_matches("$.")).collect();
        let has = if keys.is_empty() { "no keys".to_owned() } else { text::clip(&shown.join(", "), 400) };
        let near =
            text::nearest(&self.source, keys.iter().map(String::as_str)).filter(|(_, edits)| (1..=3).contains(edits));
        let hint = near.map(|(path, _)| format!("; try {path}")).unwrap_or_default();
        format!("`{}` matched nothing; the response has: {has}{hint}", self.source)
    }
}

/// About the length of a value's JSON text.
fn weight(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 2,
        Value::Array(items) => items.iter().map(weight).sum::<usize>() + 2,
        Value::Object(map) => map.iter().map(|(key, item)| key.len() + weight(item)).sum::<usize>() + 2,
        _ => 8,
    }
}

fn parse_one(source: &str) -> Result<Vec<Segment>> {
    let refusal =
        |remedy: String| Problem::new(format!("`{}` is not a JSON path", text::clip(source, 200))).remedy(remedy);
    let Ok(query) = jsonpath_rust::parser::parse_json_path(source.trim()) else {
        return Err(refusal(match source.starts_with('$') {
            true => "Write a key that holds a hyphen or a space in brackets, as in $['a-b'].".to_owned(),
            false => format!("A path starts at `$`: try `$.{}`.", text::clip(source, 200)),
        }));
    };
    check_segments(&query.segments).map_err(refusal)?;
    Ok(query.segments)
}

// The parser takes filters that can never hold, which would read as "nothing matched". These refuse them with a remedy.

fn check_segments(segments: &[Segment]) -> Result<(), String> {
    for segment in segments {
        let selectors = match segment {
            Segment::Descendant(inner) => {
                check_segments(std::slice::from_ref(inner))?;
                continue;
            }
            Segment::Selector(selector) => std::slice::from_ref(selector),
            Segment::Selectors(selectors) => selectors,
        };
        for selector in selectors {
            if let Selector::Filter(filter) = selector {
                check_filter(filter)?;
            }
        }
    }
    Ok(())
}

fn check_filter(filter: &Filter) -> Result<(), String> {
    use Comparison::{Eq, Gt, Gte, Lt, Lte, Ne};
    match filter {
        Filter::Or(filters) | Filter::And(filters) => filters.iter().try_for_each(check_filter),
        Filter::Atom(FilterAtom::Filter { expr, .. }) => check_filter(expr),
        Filter::Atom(FilterAtom::Test { expr, .. }) => match &**expr {
            Test::Function(function) if function.is_comparable() => {
                Err("Compare the result of length(), count() or value() with something.".into())
            }
            test => check_test(test),
        },
        Filter::Atom(FilterAtom::Comparison(comparison)) => {
            let (Eq(a, b) | Ne(a, b) | Gt(a, b) | Gte(a, b) | Lt(a, b) | Lte(a, b)) = &**comparison;
            [a, b].into_iter().try_for_each(|side| match side {
                Comparable::Function(function) => check_function(function),
                _ => Ok(()),
            })
        }
    }
}

fn check_test(test: &Test) -> Result<(), String> {
    match test {
        Test::RelQuery(segments) => check_segments(segments),
        Test::AbsQuery(query) => check_segments(&query.segments),
        Test::Function(function) => check_function(function),
    }
}

fn check_function(function: &TestFunction) -> Result<(), String> {
    let (arguments, takes_many) = match function {
        TestFunction::Custom(name, arguments) if EXTENSIONS.contains(&name.as_str()) => {
            (arguments.iter().collect(), false)
        }
        TestFunction::Custom(name, _) => {
            return Err(format!("There is no function `{name}`; use length, count, match, search or value."));
        }
        TestFunction::Match(_, FnArg::Literal(Literal::String(pattern)))
        | TestFunction::Search(_, FnArg::Literal(Literal::String(pattern)))
            if fancy_regex::Regex::new(pattern).is_err() =>
        {
            return Err(format!("`{pattern}` is not a regular expression."));
        }
        TestFunction::Match(text, pattern) | TestFunction::Search(text, pattern) => (vec![text, pattern], false),
        TestFunction::Length(argument) => (vec![&**argument], false),
        TestFunction::Value(argument) | TestFunction::Count(argument) => (vec![argument], true),
    };
    arguments.into_iter().try_for_each(|argument| match argument {
        FnArg::Test(test) if !takes_many && !is_singular(test) => Err("Give that function a path to one value.".into()),
        FnArg::Test(test) => check_test(test),
        FnArg::Filter(filter) => check_filter(filter),
        FnArg::Literal(_) => Ok(()),
    })
}

fn is_singular(test: &Test) -> bool {
    let names_one = |segment: &Segment| matches!(segment, Segment::Selector(Selector::Name(_) | Selector::Index(_)));
    match test {
        Test::RelQuery(segments) => segments.iter().all(names_one),
        Test::AbsQuery(query) => query.segments.iter().all(names_one),
        Test::Function(_) => true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A row for each kind of case in the standard's compliance suite: the path, the document and the matches.
    const CASES: &str = r#"
        $ ; 7 ; [7]
        $.a.b ; {"a":{"b":null}} ; [null]
        $.é ; {"é":1} ; [1]
        $.a ; ["a"] ; []
        $['a b', "c"] ; {"a b":1,"c":2} ; [1,2]
        $['it\'s']["\u263a\n"] ; {"it's":{"☺\n":1}} ; [1]
        $["\ud83d\ude42"] ; {"🙂":1} ; [1]
        $['0'] ; [5] ; []
        $[''] ; {"":1} ; [1]
        $.* ; {"a":1,"b":[2]} ; [1,[2]]
        $[*][*] ; [[1],2,{"a":3}] ; [1,3]
        $[1,-1,0,0,9,-9] ; [1,2,3] ; [2,3,1,1]
        $[0] ; {"0":1} ; []
        $[1:3] ; [0,1,2,3] ; [1,2]
        $[-2:] ; [0,1,2,3] ; [2,3]
        $[::2] ; [0,1,2,3] ; [0,2]
        $[::-1] ; [0,1,2] ; [2,1,0]
        $[3:0:-2] ; [0,1,2,3] ; [3,1]
        $[-99:99] ; [0,1] ; [0,1]
        $[99:-99:-1] ; [0,1] ; [1,0]
        $[0:2:0] ; [0,1] ; []
        $[::-1] ; [] ; []
        $[:] ; {"a":1} ; []
        $[*][0,1] ; [[1,2],[3,4]] ; [1,2,3,4]
        $..a ; {"a":{"a":1},"b":[{"a":2}]} ; [{"a":1},1,2]
        $..[0] ; [[1],[[2]]] ; [[1],1,[2],2]
        $..* ; {"a":[1],"b":2} ; [[1],2,1]
        $..[?@>1] ; {"a":[1,2],"b":3} ; [3,2]
        $[?@.a] ; [{"a":null},{"a":false},{"b":1}] ; [{"a":null},{"a":false}]
        $[?!@.a] ; [{"a":null},1] ; [1]
        $[?@.*] ; [[],[0],{},{"a":1},1] ; [[0],{"a":1}]
        $[?@>1] ; {"a":1,"b":2,"c":"3"} ; [2]
        $[?@[?@>1]] ; [[0],[0,1],[0,2]] ; [[0,2]]
        $[?@..x] ; [{"a":{"x":1}},{"a":1}] ; [{"a":{"x":1}}]
        $[?@==1] ; [1,1.0,"1",true] ; [1,1.0]
        $[?@==1e2] ; [100,1] ; [100]
        $[?@==null] ; [null,0] ; [null]
        $[?@.a==null] ; [{},{"a":null}] ; [{"a":null}]
        $[?@.a!=1] ; [{},{"a":1},{"a":"1"}] ; [{},{"a":"1"}]
        $[?@.a==@.b] ; [{},{"a":1},{"a":[1,{"x":2}],"b":[1.0,{"x":2}]}] ; [{},{"a":[1,{"x":2}],"b":[1.0,{"x":2}]}]
        $[?@<'b'] ; ["a","b",1] ; ["a"]
        $[?@<=true] ; [true,false] ; [true]
        $[?@.a>=@.b] ; [{},{"a":[],"b":[1]}] ; [{}]
        $[?@[-1]==2] ; [[1,2],[2,1]] ; [[1,2]]
        $.b[?@==$.a] ; {"a":2,"b":[1,2]} ; [2]
        $[?@==1 || @>2 && @<4] ; [1,2,3,4] ; [1,3]
        $[?(@==1 || @>2) && !(@==3)] ; [1,2,3,4] ; [1,4]
        $[?@>1,?@<3] ; [1,2,3] ; [2,3,1,2]
        $[ ?  @.a == 1 , 0 ] ; [{"a":1}] ; [{"a":1},{"a":1}]
        $[?length(@)==2] ; ["☺☺",[1,2],{"a":1,"b":2},22] ; ["☺☺",[1,2],{"a":1,"b":2}]
        $[?length(@.a)==length(@.b)] ; [{"a":1},{"a":"x"}] ; [{"a":1}]
        $[?count(@..*)>1] ; [[1],[[1]]] ; [[[1]]]
        $[?count(@.a)==0] ; [{"a":null},{}] ; [{}]
        $[?value(@.*)==1] ; [[1],[1,1]] ; [[1]]
        $[?length(value(@.*))==1] ; [["a"],["ab"]] ; [["a"]]
        $[?match(@,'a.')] ; ["ab","abc","a\n","a\r",1] ; ["ab"]
        $[?match(@,'a|b')] ; ["a","ab"] ; ["a"]
        $[?!match(@,'a')] ; ["a",1] ; [1]
        $[?search(@,'\\p{Lu}')] ; ["aЖ","ж"] ; ["aЖ"]
        $[?search(@,'a\\.c')] ; ["a.c","abc"] ; ["a.c"]
        $.b[?match(@,$.a)] ; {"a":"x+","b":["xx","y"]} ; ["xx"]
        $.b[?in(@,$.a)] ; {"a":[2],"b":[1,2]} ; [2]
    "#;

    #[test]
    fn paths_select_what_the_standard_says() {
        for case in CASES.trim().lines() {
            let [path, document, expected] = case.split(" ; ").collect::<Vec<_>>()[..] else { panic!("{case}") };
            let document: Value = serde_json::from_str(document).unwrap();
            let found = JsonPath::parse(path.trim()).map(|path| json!(path.select_with_nulls(&document)));
            assert_eq!(found.ok(), serde_json::from_str(expected).ok(), "{case}");
        }
    }

    #[test]
    fn what_the_standard_refuses_is_refused() {
        let paths = "a ; $. ; $.. ; $[] ; $[0 1] ; $[01] ; $[1:2:3:4] ; $['a ; $['\\x'] ; $[?@.a=1] ; $[?1] ; $[?@.*==1] ; \
            $[?length(@)] ; $[?count(1)==1] ; $[?length(@.*)==1] ; $[?match(@)] ; $[?match(@,'(')] ; $[?contains(@,'a')]";
        for path in paths.split(" ; ") {
            assert!(JsonPath::parse(path).is_err(), "{path}");
        }
    }

    #[test]
    fn a_path_that_multiplies_its_matches_is_given_up() {
        let nested = (0..100).fold(json!("x".repeat(10_000)), |inner, _| json!({"a": inner}));
        assert!(JsonPath::parse("$..a").unwrap().ensure_affordable(&nested).is_ok());
        assert!(JsonPath::parse("$..a..a").unwrap().ensure_affordable(&nested).is_err());
        assert!(JsonPath::parse("$..a..a..a..a..a..b").unwrap().ensure_affordable(&nested).is_err());
    }
}
