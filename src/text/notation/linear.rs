//! Formulas on one line of text, which read back.

use rustc_hash::FxHashSet;

use super::{Notation, Piece, Setting, sign_of_pi};
use crate::data::{DType, Scalar, Shape};
use crate::ir::{Binary, Compare, Graph, NodeId, Op, Unary};
use crate::text::expression::Precedence;
use crate::text::lexer::{SUPERSCRIPT_DIGITS, in_quotes, spelled};
use crate::text::{attributes, usage};

const PARENTHESES: [&str; 2] = ["(", ")"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::text) enum Linear {
    Plain,
    Unicode,
}

impl Notation for Linear {
    fn name(&self, name: &str, setting: &Setting) -> Piece {
        Piece::atom(if setting.quoted.contains(name) { in_quotes(name) } else { spelled(name) })
    }

    fn piece(&self, graph: &Graph, id: NodeId, mut operands: Vec<Piece>, setting: &Setting) -> Piece {
        let (node, float) = (&graph[id], setting.float);
        let shape = node.args.first().map_or_else(Shape::default, |&arg| graph.shape(arg).clone());
        if let Some(value) = graph.literal(id.value()) {
            return self.number(value);
        }
        match &node.op {
            Op::Input(_) => self.name(&graph.display_name(id), setting),
            Op::Unary(Unary::Identity | Unary::Singular) => operands.remove(0),
            Op::Unary(Unary::Neg) => {
                let operand = operands.remove(0).above(Precedence::Prefix, PARENTHESES);
                Piece::atom(self.pick("-", "−").to_owned()).followed_by("", &operand, Precedence::Prefix)
            }
            // Python takes `not(a) & b` for `not(a & b)`.
            Op::Unary(Unary::Not) if setting.is_entries => Piece {
                precedence: Precedence::Compare,
                ..Piece::around(format!("not({})", operands[0].text), &operands)
            },
            Op::Unary(Unary::Sqrt) if *self == Self::Unicode => {
                let is_word = graph[node.args[0].node].is_input() || graph.literal(node.args[0]).is_some();
                let operand = operands.remove(0);
                let operand =
                    if is_word && !operand.starts_with_sign() { operand } else { operand.bracketed(PARENTHESES) };
                Piece::atom("√".to_owned()).followed_by("", &operand, Precedence::Power)
            }
            Op::Unary(Unary::Gamma) if *self == Self::Unicode => {
                Piece::around(format!("Γ({})", operands[0].text), &operands)
            }
            Op::Powi(exponent) => self.power(operands.remove(0), self.number(Scalar::I32(*exponent))),
            Op::Binary(Binary::Pow) => self.power(operands.remove(0), operands.remove(0)),
            op if let Some((operator, precedence)) = self.operator(op) => {
                // Logic brackets its operands, since few know how tightly it binds.
                let floor = if precedence <= Precedence::Compare { Precedence::Sum } else { precedence };
                let left = operands.remove(0).at_least(floor, PARENTHESES);
                let right = match operands.remove(0) {
                    right if precedence <= Precedence::Compare => right.at_least(floor, PARENTHESES),
                    right => right.above(floor, PARENTHESES),
                };
                // `2e` could start an exponent.
                let is_coefficient =
                    left.is_number && right.text.starts_with(|c: char| !c.is_ascii_digit() && !"eE[".contains(c));
                left.followed_by(if operator == "·" && is_coefficient { "" } else { operator }, &right, precedence)
            }
            Op::Slice(cuts) => {
                let operand = operands.remove(0).at_least(Precedence::Atom, PARENTHESES);
                Piece::around(format!("{}{}", operand.text, attributes::subscript(cuts, &shape)), &[operand])
            }
            Op::Constant(constant)
                if node.ty().shape.size() > 0 && [float, DType::Bool].contains(&constant.0.dtype()) =>
            {
                Piece::around(attributes::attributes(&node.op, &shape, Some(constant.0.dtype())).concat(), &[])
            }
            op => {
                let texts: Vec<_> = operands.iter().map(|operand| &operand.text).collect();
                Piece::around(attributes::call(op, &texts, &shape, Some(float)), &operands)
            }
        }
    }

    fn has_matrices(&self) -> bool {
        false
    }

    fn join(&self, lines: Vec<(Option<Piece>, Piece)>) -> String {
        let line = |(name, value): (Option<Piece>, Piece)| match name {
            Some(name) => format!("{} = {}", name.text, value.text),
            None => value.text,
        };
        lines.into_iter().map(line).collect::<Vec<_>>().join("\n")
    }

    fn misread(&self, text: &str, names: &FxHashSet<String>) -> FxHashSet<String> {
        usage::misread(text, names)
    }
}

impl Linear {
    fn pick(self, plain: &'static str, unicode: &'static str) -> &'static str {
        if self == Self::Plain { plain } else { unicode }
    }

    fn number(self, value: Scalar) -> Piece {
        let text =
            sign_of_pi(value).map_or_else(|| value.to_string(), |sign| format!("{sign}{}", self.pick("pi", "π")));
        Piece::number(
            text.strip_prefix('-').map_or_else(|| text.clone(), |digits| format!("{}{digits}", self.pick("-", "−"))),
            value,
        )
    }

    fn operator(self, op: &Op) -> Option<(&'static str, Precedence)> {
        Some(match op {
            Op::Binary(Binary::Add) => (" + ", Precedence::Sum),
            Op::Binary(Binary::Sub) => (self.pick(" - ", " − "), Precedence::Sum),
            Op::Binary(Binary::Mul) => (self.pick("*", "·"), Precedence::Product),
            Op::Binary(Binary::Div) => ("/", Precedence::Product),
            Op::Binary(Binary::And) => (" & ", Precedence::And),
            Op::Binary(Binary::Or) => (" | ", Precedence::Or),
            Op::Compare(Compare::Equal) => (" == ", Precedence::Compare),
            Op::Compare(Compare::NotEqual) => (self.pick(" != ", " ≠ "), Precedence::Compare),
            Op::Compare(Compare::Less) => (" < ", Precedence::Compare),
            Op::Compare(Compare::LessEqual) => (self.pick(" <= ", " ≤ "), Precedence::Compare),
            Op::Compare(Compare::Greater) => (" > ", Precedence::Compare),
            Op::Compare(Compare::GreaterEqual) => (self.pick(" >= ", " ≥ "), Precedence::Compare),
            _ => return None,
        })
    }

    fn power(self, base: Piece, exponent: Piece) -> Piece {
        let base = base.at_least(Precedence::Atom, PARENTHESES);
        let raise = |c: char| if c == '−' { Some('⁻') } else { Some(SUPERSCRIPT_DIGITS[c.to_digit(10)? as usize]) };
        let is_short = exponent.is_number && exponent.text.len() < 10;
        match exponent.text.chars().map(raise).collect::<Option<String>>().filter(|_| self == Self::Unicode && is_short)
        {
            Some(raised) => base.followed_by("", &Piece::atom(raised), Precedence::Power),
            None => base.followed_by("^", &exponent.above(Precedence::Power, PARENTHESES), Precedence::Power),
        }
    }
}
