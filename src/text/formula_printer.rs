//! A graph as a formula: one line for each output, and temporaries only where they make it much shorter.

use std::fmt;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::notation::{Latex, Linear, Notation, Piece, Setting};
use crate::data::DType;
use crate::ir::{Graph, Op, composite};

/// A subexpression that nests deeper than this gets a line of its own, so that the formula can be read back.
const MAX_NESTING: usize = 40;
/// A shared subexpression of fewer ops than this is repeated.
const MIN_TEMPORARY: usize = 3;

/// A [`Function`](crate::Function) as a formula, which [`Function::from_formula`](crate::Function::from_formula) reads
/// back. An output that has a name prints as `name = formula`. Loops and branches have no formula, so a function with
/// one prints as graph text.
///
/// ```
/// use egrad::{DType, Function};
///
/// let slope = Function::from_formula("3x^3 - 2x^2 + x", DType::F64, &[])?.derivative("x")?.simplify()?;
/// assert_eq!(slope.formula().to_string(), "dy_dx = 9*x^2 - 4*x + 1");
/// assert_eq!(slope.formula().bare().unicode().to_string(), "9x² − 4x + 1");
/// assert_eq!(slope.formula().bare().latex().to_string(), "9 x^{2} - 4 x + 1");
/// # Ok::<(), egrad::Error>(())
/// ```
#[derive(Clone)]
pub struct Formula {
    graph: Arc<Graph>,
    notation: &'static dyn Notation,
    is_bare: bool,
}

impl Formula {
    pub(super) fn new(graph: Arc<Graph>) -> Self {
        Self { graph, notation: &Linear::Plain, is_bare: false }
    }

    /// Prints with raised exponents and typographic signs. This reads back too.
    #[must_use]
    pub fn unicode(self) -> Self {
        Self { notation: &Linear::Unicode, ..self }
    }

    /// Prints LaTeX, for math mode. This reads back too, given its inputs' shapes.
    #[must_use]
    pub fn latex(self) -> Self {
        Self { notation: &Latex, ..self }
    }

    /// Leaves out the name of the output, if there is only one.
    #[must_use]
    pub fn bare(self) -> Self {
        Self { is_bare: true, ..self }
    }

    /// The formula's text, and all the names in it.
    fn written(&self, graph: &Graph, setting: &Setting) -> (String, FxHashSet<String>) {
        let mut uses = graph.use_counts();
        let is_temporary = temporaries(graph, &uses);
        let inputs: FxHashSet<_> = graph.inputs().map(|(id, _)| graph.display_name(id)).collect();
        let mut names = self.graph.output_names();
        let taken: FxHashSet<_> = inputs.iter().chain(&names).cloned().collect();
        let mut fresh = (1..).map(|number| format!("t{number}")).filter(|name| !taken.contains(name));

        let (mut lines, mut defined) = (Vec::new(), inputs);
        let mut pieces: Vec<Piece> = Vec::with_capacity(graph.nodes.len());
        // The last reader takes the text instead of copying it, which keeps a long chain linear.
        let take = |pieces: &mut [Piece], uses: &mut [u32], index: usize| {
            uses[index] -= 1;
            if uses[index] == 0 { std::mem::take(&mut pieces[index]) } else { pieces[index].clone() }
        };
        for (id, node) in graph.iter() {
            if uses[id.index()] == 0 {
                pieces.push(Piece::default());
                continue;
            }
            let operands: Vec<_> = node.args.iter().map(|arg| take(&mut pieces, &mut uses, arg.node.index())).collect();
            let mut piece = self.notation.piece(graph, id, operands, setting);
            if is_temporary[id.index()] || piece.nesting > MAX_NESTING {
                let name = fresh.next().unwrap_or_default();
                let written = self.notation.name(&name, setting);
                lines.push((Some(written.clone()), std::mem::replace(&mut piece, written)));
                defined.insert(name);
            }
            pieces.push(piece);
        }
        // A line cannot define an input's name, or that of an earlier line.
        for name in &mut names {
            while !defined.insert(name.clone()) {
                name.push('_');
            }
        }
        let is_bare = matches!(&graph.outputs[..], [only] if only.name.is_none() || self.is_bare);
        for (name, value) in names.into_iter().zip(graph.output_values()) {
            let written = (!is_bare).then(|| self.notation.name(&name, setting));
            lines.push((written, take(&mut pieces, &mut uses, value.node.index())));
        }
        (self.notation.join(lines), defined)
    }
}

/// For each node, whether it gets a line of its own.
fn temporaries(graph: &Graph, uses: &[u32]) -> Vec<bool> {
    let sizes = |is_cut: &dyn Fn(usize, usize) -> bool| {
        let (mut sizes, mut cuts, mut total) = (Vec::<usize>::new(), Vec::new(), 0usize);
        for (id, node) in graph.iter() {
            let own =
                if let Op::Constant(_) = node.op { node.ty().shape.size() } else { usize::from(!node.args.is_empty()) };
            let size = node.args.iter().fold(own, |size, arg| size.saturating_add(sizes[arg.node.index()]));
            let cut = is_cut(id.index(), size);
            total = total.saturating_add(if cut { size + 2 } else { 0 });
            sizes.push(if cut { 0 } else { size });
            cuts.push(cut);
        }
        (graph.output_values().fold(total, |total, value| total.saturating_add(sizes[value.node.index()])), cuts)
    };
    let (inline_size, none) = sizes(&|_, _| false);
    let (shared_size, shared) = sizes(&|index, size| uses[index] > 1 && size >= MIN_TEMPORARY);
    if inline_size > 2 * shared_size + 40 { shared } else { none }
}

impl fmt::Display for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // An expression has one value, so the ops with several results give way to their definitions.
        let graph = composite::expand_all(&self.graph, Op::is_wrapper).map_err(|_| fmt::Error)?;
        if graph.nodes.iter().any(|node| !node.op.subgraphs().is_empty()) {
            return super::graph_printer::write(f, &graph);
        }
        let float = graph.inputs().map(|(_, node)| node.ty().dtype).find(|dtype| dtype.is_float());
        let mut setting = Setting { float: float.unwrap_or(DType::F64), quoted: FxHashSet::default() };
        let (text, names) = self.written(&graph, &setting);
        setting.quoted = self.notation.misread(&text, &names);
        f.write_str(&if setting.quoted.is_empty() { text } else { self.written(&graph, &setting).0 })
    }
}

impl fmt::Debug for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
