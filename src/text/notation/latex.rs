//! Formulas for LaTeX's math mode, with `amsmath`.

use rustc_hash::{FxHashMap, FxHashSet};
use unicode_normalization::UnicodeNormalization;

use super::{Notation, Piece, Setting, sign_of_pi};
use crate::data::{Scalar, Shape};
use crate::error::list;
use crate::ir::{Binary, Compare, Graph, NodeId, Op, Reduction, Unary};
use crate::text::attributes;
use crate::text::expression::Precedence;
use crate::text::latex::{ACCENTS, GREEK, key};

const PARENTHESES: [&str; 2] = [r"\left(", r"\right)"];

pub(in crate::text) struct Latex;

impl Notation for Latex {
    /// Trailing digits are a subscript: `x_{1}`.
    fn name(&self, name: &str, setting: &Setting) -> Piece {
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let (digits, stem) =
            (&name[stem.len()..], if stem.len() < name.len() { stem.trim_end_matches('_') } else { stem });
        Piece::atom(match letter(stem).filter(|_| !setting.quoted.contains(name)) {
            Some(letter) if digits.is_empty() => letter,
            Some(letter) => format!("{letter}_{{{digits}}}"),
            None => format!(r"\textit{{{}}}", escaped(name)),
        })
    }

    fn piece(&self, graph: &Graph, id: NodeId, mut operands: Vec<Piece>, setting: &Setting) -> Piece {
        let node = &graph[id];
        let shape = node.args.first().map_or_else(Shape::default, |&arg| graph.shape(arg).clone());
        if let Some(value) = graph.literal(id.value()) {
            return number(value);
        }
        let text = |position: usize| operands[position].text.as_str();
        let enclosed = match &node.op {
            Op::Input(_) => return self.name(&graph.display_name(id), setting),
            Op::Unary(Unary::Identity | Unary::Singular) => return operands.remove(0),
            Op::Unary(Unary::Neg) => return negated(operands.remove(0).above(Precedence::Sum, PARENTHESES)),
            Op::Unary(Unary::Exp) => {
                let euler = if setting.quoted.contains("e") { r"\mathrm{e}" } else { "e" };
                return power(Piece::atom(euler.to_owned()), &operands[0]);
            }
            // `A^{-1}` would be taken for the inverse of a matrix.
            Op::Powi(_) | Op::Binary(Binary::Pow) if shape.rank() == 2 && is_reciprocal(&node.op, &operands) => {
                return fraction(&[Piece::atom("1".to_owned()), operands.remove(0)], false);
            }
            Op::Powi(exponent) => return power(operands.remove(0), &number(Scalar::I32(*exponent))),
            Op::Binary(Binary::Pow) => return power(operands.remove(0), &operands[0]),
            Op::Transpose(axes) if axes[..] == [1, 0] => {
                return power(operands.remove(0), &Piece::atom(r"\top".to_owned()));
            }
            Op::Binary(Binary::Div) => return fraction(&operands, node.ty().dtype.is_float()),
            op if let Some((operator, precedence)) = operator(op) => {
                let floor = if precedence == Precedence::Compare {
                    Precedence::Sum
                } else {
                    precedence.max(Precedence::Compare)
                };
                let left = operands.remove(0).at_least(floor, PARENTHESES);
                let right = match operands.remove(0) {
                    right if precedence == Precedence::Compare => right.at_least(Precedence::Sum, PARENTHESES),
                    right => right.above(precedence, PARENTHESES),
                };
                let is_elementwise = *op != Op::Matmul && node.args.iter().all(|&arg| graph.shape(arg).rank() > 0);
                let operator = match operator {
                    " " if is_elementwise => r" \odot ",
                    " " if right.text.starts_with(|c: char| c.is_ascii_digit()) || right.text.starts_with(r"\frac") => {
                        r" \cdot "
                    }
                    // Without a command in it, `A x` would be read as a plain formula, and so as elementwise.
                    " " if *op == Op::Matmul => r" \, ",
                    other => other,
                };
                return left.followed_by(operator, &right, precedence);
            }
            Op::Unary(Unary::Sqrt) => format!(r"\sqrt{{{}}}", text(0)),
            Op::Unary(Unary::Cbrt) => format!(r"\sqrt[3]{{{}}}", text(0)),
            Op::Unary(Unary::Abs) => format!(r"\left|{}\right|", text(0)),
            Op::Unary(Unary::Floor) => format!(r"\left\lfloor {}\right\rfloor", text(0)),
            Op::Unary(Unary::Ceil) => format!(r"\left\lceil {}\right\rceil", text(0)),
            Op::Reduce(Reduction::Norm, _) if node.ty().shape.rank() == 0 => format!(r"\left\|{}\right\|", text(0)),
            Op::Select => {
                format!(
                    r"\begin{{cases}} {} & \text{{if }} {} \\ {} & \text{{otherwise}} \end{{cases}}",
                    text(1),
                    text(0),
                    text(2)
                )
            }
            Op::Stack(0) if let Some(matrix) = matrix(&operands, shape.rank()) => return matrix,
            Op::Slice(cuts) if setting.has_subscripts && node.is_entry() && graph[node.args[0].node].is_input() => {
                let index = attributes::subscript(cuts, &shape).replace(['[', ']', ' '], "");
                let base = if text(0).ends_with('}') { format!("{{{}}}", text(0)) } else { text(0).to_owned() };
                return Piece::atom(format!("{base}_{{{index}}}"));
            }
            Op::Slice(cuts) => {
                let operand = operands[0].clone().at_least(Precedence::Atom, PARENTHESES);
                format!("{}{}", operand.text, attributes::subscript(cuts, &shape))
            }
            op => {
                let attributes = attributes::attributes(op, &shape, Some(setting.float))
                    .into_iter()
                    .map(|text| format!(r"\text{{{}}}", escaped(&text)));
                let arguments = list(operands.iter().map(|operand| operand.text.clone()).chain(attributes));
                format!(r"{}\left({arguments}\right)", function(op.name(), setting))
            }
        };
        Piece::around(enclosed, &operands)
    }

    fn has_matrices(&self) -> bool {
        true
    }

    fn join(&self, lines: Vec<(Option<Piece>, Piece)>) -> String {
        let is_aligned = lines.len() > 1;
        let row = |(name, value): (Option<Piece>, Piece)| {
            // Outside brackets, `=` defines a name.
            let floor = if value.text.contains(" = ") { Precedence::Sum } else { Precedence::Or };
            let value = value.at_least(floor, PARENTHESES).text;
            match (name, is_aligned) {
                (Some(name), true) => format!("{} &= {value}", name.text),
                (Some(name), false) => format!("{} = {value}", name.text),
                (None, true) => format!("& {value}"),
                (None, false) => value,
            }
        };
        let rows = lines.into_iter().map(row).collect::<Vec<_>>().join(" \\\\\n");
        if is_aligned { format!("\\begin{{aligned}}\n{rows}\n\\end{{aligned}}") } else { rows }
    }

    /// A variable `e` or `Γ`, and names that would look alike, such as `x1` and `x_1`.
    fn misread(&self, _: &str, names: &FxHashSet<String>) -> FxHashSet<String> {
        let mut counts = FxHashMap::from_iter(["e", "Gamma"].map(|taken| (taken.to_owned(), 1)));
        names.iter().for_each(|name| *counts.entry(key(name)).or_default() += 1);
        names.iter().filter(|name| counts[&key(name)] > 1).cloned().collect()
    }
}

/// A column of scalars, or rows that have several entries each: one column would read back as a vector.
fn matrix(parts: &[Piece], rank: usize) -> Option<Piece> {
    let rows = parts.iter().map(|part| if rank == 0 { Some(part.text.as_str()) } else { part.row.as_deref() });
    let rows = rows.collect::<Option<Vec<_>>>()?;
    let text = format!(r"\begin{{pmatrix}} {} \end{{pmatrix}}", rows.join(r" \\ "));
    Some(Piece { row: (rank == 0 && parts.len() > 1).then(|| rows.join(" & ")), ..Piece::around(text, parts) })
}

/// One Latin or Greek letter, perhaps with an accent, if `stem` is that.
fn letter(stem: &str) -> Option<String> {
    let greek = GREEK.iter().find(|(spelled, letter)| *spelled == stem || stem.chars().eq([*letter]));
    match (greek, &stem.nfd().collect::<Vec<_>>()[..]) {
        (Some((spelled, _)), _) => Some(format!(r"\{spelled}")),
        (None, [only]) if only.is_ascii_alphabetic() => Some(only.to_string()),
        (None, [base, mark]) => {
            let (command, _) = ACCENTS.iter().find(|(_, accent)| accent == mark)?;
            Some(format!("{command}{{{}}}", letter(&base.to_string())?))
        }
        _ => None,
    }
}

fn operator(op: &Op) -> Option<(&'static str, Precedence)> {
    Some(match op {
        Op::Binary(Binary::Add) => (" + ", Precedence::Sum),
        Op::Binary(Binary::Sub) => (" - ", Precedence::Sum),
        Op::Binary(Binary::Mul) | Op::Matmul => (" ", Precedence::Product),
        Op::Binary(Binary::And) => (r" \land ", Precedence::And),
        Op::Binary(Binary::Or) => (r" \lor ", Precedence::Or),
        Op::Compare(Compare::Equal) => (" = ", Precedence::Compare),
        Op::Compare(Compare::NotEqual) => (r" \neq ", Precedence::Compare),
        Op::Compare(Compare::Less) => (" < ", Precedence::Compare),
        Op::Compare(Compare::LessEqual) => (r" \leq ", Precedence::Compare),
        Op::Compare(Compare::Greater) => (" > ", Precedence::Compare),
        Op::Compare(Compare::GreaterEqual) => (r" \geq ", Precedence::Compare),
        _ => return None,
    })
}

fn is_reciprocal(op: &Op, operands: &[Piece]) -> bool {
    *op == Op::Powi(-1) || operands.get(1).is_some_and(|exponent| exponent.text == "-1")
}

fn function(name: &str, setting: &Setting) -> String {
    match name {
        "sin" | "cos" | "tan" | "sinh" | "cosh" | "tanh" | "coth" | "log" | "max" | "min" | "det" => {
            format!(r"\{name}")
        }
        "gamma" if !setting.quoted.iter().any(|name| key(name) == "Gamma") => r"\Gamma".to_owned(),
        "asinh" | "acosh" | "atanh" => format!(r"\operatorname{{ar{}}}", &name[1..]),
        "asin" | "acos" | "atan" => format!(r"\arc{}", &name[1..]),
        _ => format!(r"\operatorname{{{}}}", escaped(name)),
    }
}

fn number(value: Scalar) -> Piece {
    let text = value.to_string();
    if let Some((mantissa, exponent)) = text.split_once('e').filter(|_| value.dtype().is_float()) {
        return Piece {
            precedence: Precedence::Product,
            ..Piece::atom(format!(r"{mantissa} \cdot 10^{{{exponent}}}"))
        };
    }
    let text = match sign_of_pi(value) {
        Some(sign) => format!(r"{sign}\pi"),
        None if text.ends_with("inf") => text.replace("inf", r"\infty"),
        None if text.starts_with(char::is_alphabetic) => format!(r"\mathrm{{{text}}}"),
        None => text,
    };
    Piece::number(text, value)
}

fn negated(operand: Piece) -> Piece {
    let precedence = operand.precedence.min(Precedence::Prefix);
    Piece::atom("-".to_owned()).followed_by("", &operand, precedence)
}

fn power(base: Piece, exponent: &Piece) -> Piece {
    let exponent = exponent.clone().bracketed(["{", "}"]);
    base.at_least(Precedence::Atom, PARENTHESES).followed_by("^", &exponent, Precedence::Power)
}

/// A product's minus sign goes before the bar, if it may.
fn fraction(parts: &[Piece], may_move_sign: bool) -> Piece {
    let unsigned =
        parts[0].text.strip_prefix('-').filter(|_| may_move_sign && parts[0].precedence >= Precedence::Product);
    let text = format!(r"\frac{{{}}}{{{}}}", unsigned.unwrap_or(&parts[0].text), parts[1].text);
    let fraction = Piece { precedence: Precedence::Power, ..Piece::around(text, parts) };
    if unsigned.is_some() { negated(fraction) } else { fraction }
}

/// Any text, safe inside `\text`.
fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '\\' => r"\textbackslash{}".to_owned(),
        '^' => r"\textasciicircum{}".to_owned(),
        '~' => r"\textasciitilde{}".to_owned(),
        '_' | '{' | '}' | '#' | '$' | '%' | '&' => format!(r"\{c}"),
        _ if c.is_control() => " ".to_owned(),
        _ => c.to_string(),
    };
    text.chars().map(escape).collect()
}
