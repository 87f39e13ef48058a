//! A graph as a formula: a line for each temporary of its [`Layout`], and then one for each output or for each entry.

use std::fmt;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::layout::{Layout, Sharing};
use super::notation::{Latex, Linear, Notation, Piece, Setting};
use crate::data::DType;
use crate::error::list;
use crate::ir::{Control, Graph, NodeId, Op, Output, Value, composite};

/// A subexpression that nests deeper than this gets a line of its own, so that the formula can be read back.
const MAX_NESTING: usize = 40;
/// The most characters in a line of entries.
const MAX_WIDTH: usize = 200;
/// The most that one op on scalars adds to its operands: its name and attributes, brackets and commas.
const OP_WIDTH: usize = 32;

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
    /// Whether the graph is all scalars, up to the stacks that are its outputs.
    is_entries: bool,
    sharing: Sharing,
}

impl Formula {
    pub(super) fn new(graph: Arc<Graph>) -> Self {
        Self { graph, notation: &Linear::Plain, is_bare: false, is_entries: false, sharing: Sharing::WhereShorter }
    }

    pub(super) fn of_entries(graph: Graph, is_optimized: bool) -> Self {
        let sharing = if is_optimized { Sharing::Always } else { Sharing::UnlessShort };
        Self { is_entries: true, sharing, ..Self::new(Arc::new(graph)) }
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
        let mut names = self.graph.output_names();
        let is_by_entry = self.is_entries && !self.notation.has_matrices();
        let entries: Vec<_> = graph.output_values().map(|value| entries(graph, value, is_by_entry)).collect();
        let mut writer = Writer::new(self, graph, &entries, &names, setting);
        graph.ids().for_each(|id| writer.write(id));

        // A line cannot define an input's name, or that of an earlier line.
        for name in &mut names {
            while !writer.defined.insert(name.clone()) {
                name.push('_');
            }
        }
        let is_bare = matches!(&graph.outputs[..], [only] if only.name.is_none() || self.is_bare);
        for (name, entries) in names.iter().zip(entries) {
            for (index, value) in entries {
                let name = self.notation.name(name, setting);
                let label =
                    if index.is_empty() { (!is_bare).then_some(name) } else { Some(name.indexed(&list(index))) };
                let piece = writer.take(value);
                writer.lines.push((label, piece));
            }
        }
        (self.notation.join(writer.lines), writer.defined)
    }
}

/// What gets a line of an output: its entries that are not zero, each with its index; or else the whole.
fn entries(graph: &Graph, output: Value, is_by_entry: bool) -> Vec<(Vec<usize>, Value)> {
    let shape = graph.shape(output);
    if !is_by_entry || shape.rank() == 0 {
        return vec![(Vec::new(), output)];
    }
    let entry = |index: &[usize]| index.iter().fold(output, |stack, &position| graph[stack.node].args[position]);
    let all = shape.indices().map(|index| (index.to_vec(), entry(&index)));
    all.filter(|&(_, value)| !graph.literal(value).is_some_and(|number| number.is(0.0))).collect()
}

/// Writes each node in turn, in terms of its written operands.
struct Writer<'a> {
    graph: &'a Graph,
    notation: &'static dyn Notation,
    setting: &'a Setting,
    layout: Layout,
    /// How many readers each node has that are still to be written.
    uses: Vec<u32>,
    pieces: Vec<Piece>,
    /// The most characters of an op's operands together.
    room: usize,
    lines: Vec<(Option<Piece>, Piece)>,
    defined: FxHashSet<String>,
}

impl<'a> Writer<'a> {
    fn new(
        formula: &Formula,
        graph: &'a Graph,
        entries: &[Vec<(Vec<usize>, Value)>],
        names: &[String],
        setting: &'a Setting,
    ) -> Self {
        let outputs = entries.iter().flatten().map(|&(_, value)| Output { name: None, value }).collect();
        let lines = Graph { nodes: graph.nodes.clone(), outputs };
        let uses = lines.use_counts();
        let layout = Layout::new(&lines, &uses, graph.all_stems(), names, setting.float, formula.sharing);
        let label = entries.iter().flatten().map(|(index, _)| list(index).len() + 2).max().unwrap_or(0);
        let has_entries = formula.is_entries || graph.nodes.iter().any(|node| matches!(node.op, Op::Stack(_)));
        let room = MAX_WIDTH.saturating_sub(layout.longest_name() + label + " = ".len() + OP_WIDTH);
        Self {
            graph,
            notation: formula.notation,
            setting,
            layout,
            uses,
            pieces: Vec::with_capacity(graph.nodes.len()),
            room: if has_entries { room } else { usize::MAX },
            lines: Vec::new(),
            defined: graph.inputs().map(|(id, _)| graph.display_name(id)).collect(),
        }
    }

    fn write(&mut self, id: NodeId) {
        let node = &self.graph[id];
        if self.uses[id.index()] == 0 {
            return self.pieces.push(Piece::default());
        }
        // A matrix is set in rows and columns, however long it is as text.
        if self.room < usize::MAX && !(matches!(node.op, Op::Stack(_)) && self.notation.has_matrices()) {
            self.shorten(&node.args);
        }
        // Each use of one of several results repeats the call, as in `qr(a)[0]`, so that must be short.
        if node.types.len() > 1 && !self.pieces[node.args[0].node.index()].is_word() {
            self.define(node.args[0].node);
        }
        let operands = node.args.iter().map(|&arg| self.take(arg)).collect();
        self.pieces.push(self.notation.piece(self.graph, id, operands, self.setting));
        if self.layout.has_line(id) || self.pieces[id.index()].nesting > MAX_NESTING {
            self.define(id);
        }
    }

    /// Gives the longest operands lines of their own, until the rest fit on one.
    fn shorten(&mut self, operands: &[Value]) {
        let mut longest_last = operands.to_vec();
        longest_last.sort_by_key(|operand| self.width(operand.node));
        while operands.iter().map(|operand| self.width(operand.node)).sum::<usize>() > self.room
            && let Some(longest) = longest_last.pop()
        {
            if !self.pieces[longest.node.index()].is_word() {
                self.define(longest.node);
            }
        }
    }

    fn width(&self, id: NodeId) -> usize {
        self.pieces[id.index()].text.chars().count() + ", ".len()
    }

    /// A name stands for one value, so an op with several results gets none.
    fn define(&mut self, id: NodeId) {
        if self.graph[id].types.len() > 1 {
            return;
        }
        let name = self.layout.name(id);
        let written = self.notation.name(&name, self.setting);
        self.lines.push((Some(written.clone()), std::mem::replace(&mut self.pieces[id.index()], written)));
        self.defined.insert(name);
    }

    /// The last reader takes the text instead of copying it, which keeps a long chain linear.
    fn take(&mut self, Value { node: id, result }: Value) -> Piece {
        self.uses[id.index()] -= 1;
        let piece = &mut self.pieces[id.index()];
        let piece = if self.uses[id.index()] == 0 { std::mem::take(piece) } else { piece.clone() };
        if self.graph[id].types.len() > 1 { piece.indexed(&result.to_string()) } else { piece }
    }
}

impl fmt::Display for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_transparent = |op: &Op| op.is_wrapper() || matches!(op, Op::Control(Control::Checkpoint, _));
        let graph = composite::expand_all(&self.graph, is_transparent).map_err(|_| fmt::Error)?;
        if graph.nodes.iter().any(|node| !node.op.subgraphs().is_empty()) {
            return super::graph_printer::write(f, &graph);
        }
        let float = graph.inputs().map(|(_, node)| node.ty().dtype).find(|dtype| dtype.is_float());
        let mut setting = Setting {
            float: float.unwrap_or(DType::F64),
            quoted: FxHashSet::default(),
            is_entries: self.is_entries,
            has_subscripts: self.is_entries && !has_numbered_twin(&graph),
        };
        let (text, names) = self.written(&graph, &setting);
        setting.quoted = self.notation.misread(&text, &names);
        f.write_str(&if setting.quoted.is_empty() { text } else { self.written(&graph, &setting).0 })
    }
}

/// Whether an entry of an input `q` would look like another name, such as `q0`, if its index were a subscript.
fn has_numbered_twin(graph: &Graph) -> bool {
    let tensors: FxHashSet<_> =
        graph.inputs().filter(|it| it.1.ty().shape.rank() > 0).map(|it| &it.1.meta.name).collect();
    let names = graph.nodes.iter().filter_map(|node| node.meta.name.as_ref());
    let mut stems =
        names.filter_map(|name| Some(name.strip_suffix(char::is_numeric)?.trim_end_matches(char::is_numeric)));
    stems.any(|stem| tensors.contains(&Some(stem.trim_end_matches('_').into())))
}

impl fmt::Debug for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
