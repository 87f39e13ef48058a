//! Formulas for LaTeX's math mode, with `amsmath`.

use super::{Notation, Piece, sign_of_pi};
use crate::data::{DType, Scalar, Shape};
use crate::error::list;
use crate::ir::{Binary, Compare, Graph, NodeId, Op, Reduction, Unary};
use crate::text::attributes;
use crate::text::expression::Precedence;

const PARENTHESES: [&str; 2] = [r"\left(", r"\right)"];

#[rustfmt::skip]
const GREEK: &[(&str, char)] = &[
    ("alpha", 'α'), ("beta", 'β'), ("gamma", 'γ'), ("delta", 'δ'), ("epsilon", 'ε'), ("zeta", 'ζ'), ("eta", 'η'),
    ("theta", 'θ'), ("iota", 'ι'), ("kappa", 'κ'), ("lambda", 'λ'), ("mu", 'μ'), ("nu", 'ν'), ("xi", 'ξ'), ("rho", 'ρ'),
    ("sigma", 'σ'), ("tau", 'τ'), ("phi", 'φ'), ("chi", 'χ'), ("psi", 'ψ'), ("omega", 'ω'),
];

pub(in crate::text) struct Latex;

impl Notation for Latex {
    /// Trailing digits are a subscript: `x_{1}`.
    fn name(&self, name: &str) -> Piece {
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let (digits, stem) =
            (&name[stem.len()..], if stem.len() < name.len() { stem.trim_end_matches('_') } else { stem });
        let greek = GREEK.iter().find(|(spelled, letter)| *spelled == stem || stem.chars().eq([*letter]));
        let stem = match greek {
            Some((spelled, _)) => format!(r"\{spelled}"),
            None if stem.len() == 1 && stem.starts_with(|c: char| c.is_ascii_alphabetic()) => stem.to_owned(),
            None => return Piece::atom(format!(r"\textit{{{}}}", escaped(name))),
        };
        Piece::atom(if digits.is_empty() { stem } else { format!("{stem}_{{{digits}}}") })
    }

    fn piece(&self, graph: &Graph, id: NodeId, mut operands: Vec<Piece>, float: DType) -> Piece {
        let node = &graph[id];
        let shape = node.args.first().map_or_else(Shape::default, |&arg| graph.shape(arg).clone());
        if let Some(value) = graph.literal(id.value()) {
            return number(value);
        }
        let text = |position: usize| operands[position].text.as_str();
        let enclosed = match &node.op {
            Op::Input(_) => return self.name(&graph.display_name(id)),
            Op::Unary(Unary::Identity | Unary::Singular) => return operands.remove(0),
            Op::Unary(Unary::Neg) => return negated(operands.remove(0).above(Precedence::Sum, PARENTHESES)),
            Op::Unary(Unary::Exp) => return power(Piece::atom("e".to_owned()), &operands[0]),
            Op::Powi(exponent) => return power(operands.remove(0), &number(Scalar::I32(*exponent))),
            Op::Binary(Binary::Pow) => return power(operands.remove(0), &operands[0]),
            Op::Transpose(_) if shape.rank() == 2 => {
                return power(operands.remove(0), &Piece::atom(r"\top".to_owned()));
            }
            Op::Binary(Binary::Div) => return fraction(&operands),
            op if let Some((operator, precedence)) = operator(op) => {
                let left = operands.remove(0).at_least(precedence.max(Precedence::Compare), PARENTHESES);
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
                    other => other,
                };
                return left.followed_by(operator, &right, precedence);
            }
            Op::Unary(Unary::Sqrt) => format!(r"\sqrt{{{}}}", text(0)),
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
            Op::Slice(cuts) => {
                let operand = operands[0].clone().at_least(Precedence::Atom, PARENTHESES);
                format!("{}{}", operand.text, attributes::subscript(cuts, &shape))
            }
            op => {
                let attributes = attributes::attributes(op, &shape, Some(float))
                    .into_iter()
                    .map(|text| format!(r"\text{{{}}}", escaped(&text)));
                let arguments = list(operands.iter().map(|operand| operand.text.clone()).chain(attributes));
                format!(r"{}\left({arguments}\right)", function(op.name()))
            }
        };
        Piece::around(enclosed, &operands)
    }

    fn join(&self, lines: Vec<(Option<String>, String)>) -> String {
        let name = |name: &Option<String>| name.as_ref().map(|name| self.name(name).text);
        if let [(given, text)] = &lines[..] {
            return name(given).map_or_else(|| text.clone(), |name| format!("{name} = {text}"));
        }
        let rows: Vec<_> = lines
            .iter()
            .map(|(given, text)| name(given).map_or_else(|| format!("& {text}"), |name| format!("{name} &= {text}")))
            .collect();
        format!("\\begin{{aligned}}\n{}\n\\end{{aligned}}", rows.join(" \\\\\n"))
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

fn function(name: &str) -> String {
    match name {
        "sin" | "cos" | "tan" | "sinh" | "cosh" | "tanh" | "log" | "max" | "min" => format!(r"\{name}"),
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

/// A product's minus sign goes before the bar.
fn fraction(parts: &[Piece]) -> Piece {
    let unsigned = parts[0].text.strip_prefix('-').filter(|_| parts[0].precedence >= Precedence::Product);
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
