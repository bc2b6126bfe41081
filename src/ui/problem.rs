//! Draws a problem: what it is, the line that it is on, and what to do.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use rook_core::Problem;

/// Further problems are named without a snippet.
const DRAWN: usize = 20;

pub(super) fn render(level: Level<'static>, problem: &Problem, clean: &dyn Fn(&str) -> String) -> String {
    let all = [problem].into_iter().chain(&problem.others).enumerate();
    all.map(|(n, one)| if n < DRAWN { draw(level.clone(), one, clean) } else { clean(&one.to_string()) } + "\n")
        .collect()
}

fn draw(level: Level<'static>, problem: &Problem, clean: &dyn Fn(&str) -> String) -> String {
    let mut group = Group::with_title(level.primary_title(clean(&problem.message)));
    if let Some(place) = &problem.place {
        let line = clean(&place.source_line);
        let start = line.char_indices().nth(place.column.saturating_sub(1)).map_or(line.len(), |(at, _)| at);
        let span = AnnotationKind::Primary.span(start..line.trim_end().len().max(start));
        group = group.element(Snippet::source(line).line_start(place.line).path(clean(&place.path)).annotation(span));
    }
    Renderer::styled().render(&[group.elements(problem.remedy.iter().map(|remedy| Level::HELP.message(clean(remedy))))])
}
