//! Reading formulas as people type them, and printing ones that read back.

use egrad::prelude::*;
use egrad::{ErrorKind, Port};

use crate::support::{call, floats, formula, shaped};

#[test]
fn spellings_mean_what_people_mean() {
    let spellings = [
        ("3x**3", "3*x^3"),
        ("9x² − 4x + 1", "9*x^2 - 4*x + 1"),
        ("2(x + 1)(x - 1)y", "2*(x + 1)*(x - 1)*y"),
        ("x(x + 1)^2", "x*(x + 1)^2"),
        ("ln(x) × 2π·r ÷ 3", "log(x)*2*pi*r/3"),
        ("1e-3x + .5 + 2.", "0.001*x + 0.5 + 2"),
        ("3x^2y", "3*x^2*y"),
        ("-x^2", "-x^2"),
        ("(-x)^2 + -2^x", "(-x)^2 + (-2^x)"),
        ("a^b^c", "a^(b^c)"),
        ("x^-2 + x⁻¹²", "x^(-2) + x^(-12)"),
        ("a - (b - c) - d/(f*g)", "a - (b - c) - d/(f*g)"),
        ("sin x + sin²(x) + cos^2 x", "sin(x) + sin(x)^2 + cos(x)^2"),
        ("√x + 2√(x + 1)", "sqrt(x) + 2*sqrt(x + 1)"),
        ("|x - |y||", "abs(x - abs(y))"),
        ("e^x + e^(-x)", "exp(x) + exp(-x)"),
        ("1 - e^2", "1 - e^2"),
        ("(x - mean)/norm", "(x - mean)/norm"),
        (
            "where(x >= 0 & y ≠ 1 | !(x < y), max(x, 0), min(x, y))",
            "where(((x >= 0) & (y != 1)) | not(x < y), maximum(x, 0), minimum(x, y))",
        ),
        (
            "\u{feff}# a comment\r\n\r\nt = x +  # goes on\r\n\t1\r\nα₁ = t*(2\r\n + t); z = t\r\n",
            "t = x + 1\nα₁ = t*(2 + t)\nz = t",
        ),
        (r#""a b"*"pi""#, r#""a b"*"pi""#),
    ];
    for (typed, meant) in spellings {
        assert_eq!(formula(typed).formula().to_string(), meant);
        assert_eq!(formula(meant).formula().to_string(), meant);
        assert_eq!(formula(&formula(typed).formula().unicode().to_string()).formula().to_string(), meant);
    }
}

#[test]
fn numbers_take_the_dtype_of_the_tensors_beside_them() {
    let ports = [Port::new("x", DType::F32, [2]), Port::new("n", DType::I64, [2])];
    let dtype = |text| Function::from_formula(text, DType::F64, &ports).unwrap().outputs()[0].dtype();
    for text in
        ["1/3*x", "sqrt(2)*pi + x", "c = 2\nc*x", "where(n > 0, 1, 0)*x", "one_hot(n, 2) + x", "gather(x, [1, 0])"]
    {
        assert_eq!(dtype(text), DType::F32, "{text}");
    }
    for text in ["n^2 + 1", "(n + 1)^2 % 3", "n + where(x > 0.5, 1, 0)", "argmax(x) + n"] {
        assert_eq!(dtype(text), DType::I64, "{text}");
    }
}

#[test]
fn ops_take_their_attributes_by_position_or_by_name() {
    let at = [("m", Array::from([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]))];
    let cases: [(&str, &[f64]); 9] = [
        ("sum(m, 0)", &[5.0, 7.0, 9.0]),
        ("m/max(m, axis=-1, keepdims=true)", &[1.0 / 3.0, 2.0 / 3.0, 1.0, 4.0 / 6.0, 5.0 / 6.0, 1.0]),
        ("m[-1, ::-2]", &[6.0, 4.0]),
        ("m @ [1, 0, 1]", &[4.0, 10.0]),
        ("pad(m[0], [1, 0]) + arange(4)", &[0.0, 2.0, 4.0, 6.0]),
        ("a, b = unstack(m)\nb - a", &[3.0, 3.0, 3.0]),
        ("concat([squeeze(m[:1, :1], 0), [7]])", &[1.0, 7.0]),
        ("[m[0, 0], 2] + arange(1, 2, 0.5)", &[2.0, 3.5]),
        ("full_like(m[0], 2)*ones([3]) + eye(3)[0] + log2(8)", &[6.0, 5.0, 5.0]),
    ];
    for (text, wanted) in cases {
        let f = shaped(text, DType::F64, &[("m", &[2, 3])]);
        assert_eq!(floats(&call(&f, Math::Default, &at).unwrap()[0]), wanted, "{text}");
    }
}

#[test]
fn temporaries_appear_only_where_they_shorten_much() {
    let chain = |steps| trace(|| (0..steps).fold(input("t1", DType::F64, []), |y, _| y * y.sin() + 0.5)).unwrap();
    assert_eq!(chain(2).formula().to_string(), "(t1*sin(t1) + 0.5)*sin(t1*sin(t1) + 0.5) + 0.5");
    let long = chain(30).formula().to_string();
    assert!(long.starts_with("t2 = t1*sin(t1) + 0.5\nt3 = t2*sin(t2) + 0.5\n"), "{long}");
    let at = [("t1", Array::from(0.7))];
    assert_eq!(call(&formula(&long), Math::Default, &at).unwrap(), call(&chain(30), Math::Default, &at).unwrap());
}

#[test]
fn deep_nesting_is_refused_but_long_sums_are_not() {
    let check = || {
        for [open, close] in
            [["(", ")"], ["sin(", ")"], ["-", ""], ["x^", ""], ["[", "]"], ["√", ""], ["", "[:]"], ["x*(1+", ")"]]
        {
            let error =
                Function::from_formula(&format!("{}x{}", open.repeat(5000), close.repeat(5000)), DType::F64, &[]);
            assert_eq!(error.unwrap_err().kind(), ErrorKind::Parse);
        }
        for [open, close] in [
            [r"\frac{1}{1+", "}"],
            [r"\sin ", ""],
            ["x^{", "}"],
            [r"\hat{", "}"],
            ["np.mod(1, ", ")"],
            ["Max[1, ", "]"],
        ] {
            let nested = |depth| {
                Function::from_formula(&format!("{}x{}", open.repeat(depth), close.repeat(depth)), DType::F64, &[])
            };
            assert!((1..5000).step_by(5).take_while(|&depth| nested(depth).is_ok()).last() > Some(40), "{open}");
            assert_eq!(nested(5000).unwrap_err().kind(), ErrorKind::Parse);
        }
        assert_eq!(formula(&format!("{}x{}", "sum(".repeat(80), ")".repeat(80))).inputs().len(), 1);
        for (open, close) in
            [("(", ")"), ("[", "]"), ("-", ""), ("x^", ""), ("x*(1+", ")"), ("where(x<0,x,", ")"), ("√(", ")")]
        {
            // Up to the limit, whatever it is, the stack must do.
            let nested = |depth| {
                Function::from_formula(&format!("{}x{}", open.repeat(depth), close.repeat(depth)), DType::F64, &[])
            };
            assert!((1..).step_by(5).take_while(|&depth| nested(depth).is_ok()).last() > Some(80), "{open}");
        }
        let sum = vec!["x"; 20_000].join(" + ");
        assert_eq!(formula(&sum).formula().to_string(), sum);
        let deep = trace(|| (0..1000).fold(input("x", DType::F64, []), |y, _| (1.0 - y).sin())).unwrap();
        assert_eq!(formula(&deep.formula().to_string()).formula().to_string(), deep.formula().to_string());
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn latex_uses_the_usual_notation() {
    let cases = [
        ("-2*x/(x^2 + 1)^2", r"-\frac{2 x}{\left(x^{2} + 1\right)^{2}}"),
        (
            "sqrt(sigma)*exp(-x1)*asin(abs(rate_b))",
            r"\sqrt{\sigma} e^{-x_{1}} \arcsin\left(\left|\textit{rate\_b}\right|\right)",
        ),
        ("x*2*1e-30 - (a - pi)", r"x \cdot 2 \left(1 \cdot 10^{-30}\right) - \left(a - \pi\right)"),
        ("where(x <= 0, 0, x)", r"\begin{cases} 0 & \text{if } x \leq 0 \\ x & \text{otherwise} \end{cases}"),
        ("a = x\nb = -(x + 1)", "\\begin{aligned}\na &= x \\\\\nb &= -\\left(x + 1\\right)\n\\end{aligned}"),
    ];
    for (text, latex) in cases {
        assert_eq!(formula(text).formula().latex().to_string(), latex);
    }
}

#[test]
fn a_float_literal_beside_integers_gives_numpys_values() {
    let at = [("x", Array::from([128u8, 200, 255])), ("n", Array::from([1, 2, -3]))];
    let ports = at.each_ref().map(|(name, array)| Port::new(*name, array.dtype(), array.shape()));
    let cases = [
        ("x/255.0", Array::from([128.0 / 255.0, 200.0 / 255.0, 1.0])),
        ("x/(2*64.0) - 1", Array::from([0.0, 0.5625, 0.9921875])),
        ("x - 200.0", Array::from([-72.0, 0.0, 55.0])),
        ("2.0*x", Array::from([256.0, 400.0, 510.0])),
        ("x^2.0", Array::from([16384.0, 40000.0, 65025.0])),
        ("6.0/n", Array::from([6.0, 3.0, -2.0])),
        ("m = n*1.0; m/2", Array::from([0.5, 1.0, -1.5])),
        ("sum(n + 1.0)/2", Array::from(1.5)),
        // Where integers give the same values, they stay; and so does a division of integers.
        ("n*2.0 + n", Array::from([3, 6, -9])),
        ("n/2", Array::from([0, 1, -1])),
        ("cast(n*1.0, i32)/2", Array::from([0, 1, -1])),
        ("x > 128.0", Array::from([false, true, true])),
    ];
    for (text, wanted) in cases {
        let f = Function::from_formula(text, DType::F64, &ports).unwrap();
        assert_eq!(call(&f, Math::Strict, &at).unwrap(), [wanted], "{text}");
    }
    let error = Function::from_formula("n*0.5", DType::F64, &ports).unwrap_err();
    assert!(error.to_string().contains("cast the i32 tensor to a float"), "{error}");
    let graph: Function = "egrad graph 1\nx: u8[3] = input()\n%0: u8[3] = div(x, 255.0)\nreturn (%0)".parse().unwrap();
    assert_eq!(call(&graph, Math::Strict, &at).unwrap(), [Array::from([0u8, 0, 1])]);
}

#[test]
fn a_formula_of_too_many_ops_is_refused_before_it_is_parsed() {
    // Parsing would stop at the stray bracket.
    let error = Function::from_formula(&format!("){}x", "2x+".repeat(1_400_000)), DType::F64, &[]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit);
}
