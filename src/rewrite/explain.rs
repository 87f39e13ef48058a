//! egg's explanations, as steps from graph to graph.

use egg::{FlatTerm, Id};
use rustc_hash::FxHashMap;

use super::extract::Selection;
use super::term::{Build, EGraph, Head, Term};
use crate::ir::{Builder, Graph, Op, Output, Value};

/// egg explains trees, which can be exponentially larger than their graph. A larger tree gets one step for all its rules.
const MAX_TREE: usize = 300;

#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub rule: String,
    pub before: Graph,
    pub after: Graph,
}

/// How each root became its selected form. The leaves are values of `graph`.
pub(super) fn steps(egraph: &mut EGraph, roots: &[Id], best: &Selection, graph: &Graph) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut added = FxHashMap::default();
    for &root in roots {
        let result = selected(egraph, best, root, &mut added);
        let mut sizes = FxHashMap::default();
        let mut chain = vec![(String::new(), root)];
        if [root, result].into_iter().any(|id| tree_size(egraph, id, &mut sizes) > MAX_TREE) {
            chain.push(("many rules".to_owned(), result));
        } else {
            for tree in &egraph.explain_id_equivalence(root, result).make_flat_explanation()[1..] {
                let id = add_tree(egraph, tree);
                // A detour that returns to an earlier form explains nothing.
                match chain.iter().position(|&(_, earlier)| earlier == id) {
                    Some(position) => chain.truncate(position + 1),
                    None => chain.push((rule_in(tree).unwrap_or_default(), id)),
                }
            }
        }
        let graphs: Vec<_> = chain.iter().filter_map(|&(_, id)| Copier::graph_of(egraph, id, graph)).collect();
        let pairs = chain.into_iter().skip(1).zip(graphs.windows(2));
        steps.extend(pairs.map(|((rule, _), pair)| Step { rule, before: pair[0].clone(), after: pair[1].clone() }));
    }
    steps
}

/// The id whose own term is exactly the selected one. With explanations on, every term that was added has such an id.
pub(super) fn selected(egraph: &mut EGraph, best: &Selection, class: Id, added: &mut FxHashMap<Id, Id>) -> Id {
    let class = egraph.find(class);
    if let Some(&id) = added.get(&class) {
        return id;
    }
    let term = best.get(class).expect("the selection covers its roots");
    let args: Vec<_> = term.args.iter().map(|&arg| selected(egraph, best, arg, added)).collect();
    *added.entry(class).or_insert(egraph.term(term.head, &args))
}

fn add_tree(egraph: &mut EGraph, tree: &FlatTerm<Term>) -> Id {
    let args: Vec<_> = tree.children.iter().map(|child| add_tree(egraph, child)).collect();
    egraph.term(tree.node.head, &args)
}

fn tree_size(egraph: &EGraph, id: Id, sizes: &mut FxHashMap<Id, usize>) -> usize {
    if let Some(&size) = sizes.get(&id) {
        return size;
    }
    let size = egraph
        .id_to_node(id)
        .args
        .iter()
        .fold(1, |size: usize, &arg| size.saturating_add(tree_size(egraph, arg, sizes)));
    *sizes.entry(id).or_insert(size)
}

fn rule_in(tree: &FlatTerm<Term>) -> Option<String> {
    let own =
        tree.forward_rule.map(|rule| rule.to_string()).or(tree.backward_rule.map(|rule| format!("{rule}, undone")));
    own.or_else(|| tree.children.iter().find_map(rule_in))
}

/// Makes a graph of one term, with all that its leaves depend on.
struct Copier<'a> {
    egraph: &'a EGraph,
    source: &'a Graph,
    builder: Builder,
    terms: FxHashMap<Id, Value>,
    leaves: FxHashMap<Value, Value>,
}

impl Copier<'_> {
    fn graph_of(egraph: &EGraph, id: Id, source: &Graph) -> Option<Graph> {
        let mut copier = Copier {
            egraph,
            source,
            builder: Builder::new(),
            terms: FxHashMap::default(),
            leaves: FxHashMap::default(),
        };
        source.inputs().for_each(|(input, _)| _ = copier.leaf(input.value()));
        let value = copier.term(id);
        copier.builder.finish(vec![Output { name: None, value }]).ok()
    }

    fn term(&mut self, id: Id) -> Value {
        if let Some(&value) = self.terms.get(&id) {
            return value;
        }
        let term = self.egraph.id_to_node(id);
        let value = match (term.head, self.egraph.analysis.op(term.head)) {
            (Head::Leaf(value) | Head::Verbatim(value), _) => self.leaf(value),
            (_, op) => {
                let args: Vec<_> = term.args.iter().map(|&arg| self.term(arg)).collect();
                self.add(op.expect("only leaves have no op"), &args)
            }
        };
        *self.terms.entry(id).or_insert(value)
    }

    fn add(&self, op: Op, args: &[Value]) -> Value {
        self.builder.set_context(Default::default());
        self.builder.add(op, args)[0]
    }

    fn leaf(&mut self, value: Value) -> Value {
        for id in self.source.cone([value], |id| self.leaves.contains_key(&id.value())) {
            let node = &self.source[id];
            self.builder.set_context(node.meta.detached());
            let copies = self.builder.copy(node, &node.args.iter().map(|arg| self.leaves[arg]).collect::<Vec<_>>());
            self.leaves.extend(self.source.results(id).into_iter().zip(copies));
        }
        self.leaves[&value]
    }
}
