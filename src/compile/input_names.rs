//! What the inputs of a `jit` are called: `x0`, `x1` and so on, or `slope` and `layers_0_w` for the fields of structs and
//! the keys of maps.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::Graph;
use crate::trace::Key;

pub(super) fn numbered(position: usize, inputs: usize) -> String {
    if inputs == 1 { "x".to_owned() } else { format!("x{position}") }
}

/// Renames each input that is in a struct, unless the function has named it. A name that is in use gets a `_`. An input
/// still answers to its number.
pub(super) fn name_for_fields(graph: &mut Graph, paths: &[Vec<Key>]) {
    let mut counts = FxHashMap::<_, usize>::default();
    paths.iter().for_each(|path| *counts.entry(spelled(from_first_field(path))).or_default() += 1);
    let used = graph.nodes.iter().filter_map(|node| node.meta.full_name());
    let mut taken: FxHashSet<_> = used.chain(graph.output_names()).collect();
    let inputs = graph.nodes.iter_mut().filter(|node| node.is_input());
    for (position, (node, path)) in inputs.zip(paths).enumerate() {
        let short = spelled(from_first_field(path));
        // Two structs of one type are told apart by their positions.
        let mut name = if counts[&short] == 1 { short.clone() } else { format!("x{}", spelled(path)) };
        let is_unnamed = node.meta.full_name() == Some(numbered(position, paths.len()));
        if !short.is_empty() && is_unnamed {
            while !taken.insert(name.clone()) {
                name.push('_');
            }
            node.meta.stem = node.meta.name.replace(name.into());
        }
    }
}

fn from_first_field(path: &[Key]) -> &[Key] {
    &path[path.iter().take_while(|key| matches!(key, Key::Position(_))).count()..]
}

fn spelled(path: &[Key]) -> String {
    let word = |key: &Key| match key {
        Key::Field(name) => name.trim_start_matches("r#").replace(|c: char| !c.is_alphanumeric(), "_"),
        Key::Position(position) => position.to_string(),
    };
    path.iter().map(word).collect::<Vec<_>>().join("_")
}
