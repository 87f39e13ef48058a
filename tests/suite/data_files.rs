//! The files that `--at` reads and `-o` writes.

use std::fs::{self, File};
use std::io::Cursor;

use egrad::{Array, DType, npy, safetensors};
use tempfile::TempDir;

use crate::command::{egrad, printed};
use crate::support::data;

/// A folder for one test's files.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }

    fn archive(&self, arrays: &[(&str, Array)]) -> String {
        let mut bytes = Cursor::new(Vec::new());
        npy::write_npz(&mut bytes, arrays.iter().map(|(name, array)| (name, array))).unwrap();
        self.file("arrays.npz", bytes.into_inner())
    }
}

#[track_caller]
fn assert_fails(arguments: &[&str], cause: &str) {
    let (status, out, err) = egrad(arguments, b"");
    assert!(status != 0 && out.is_empty() && err.contains(cause), "{arguments:?}: {status} {out} {err}");
}

const PRODUCT: &str = "p = x*unit_price";
const PRODUCTS: &str = "p = [1800.75, -8]\n";

#[test]
fn tables_from_spreadsheets_give_the_clean_result() {
    let utf16 = "\u{feff}x\tunit_price\r\n1.5\t1200.5\r\n-2\t4\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    let tables: [(&str, &[u8]); 17] = [
        ("clean.csv", b"x,unit_price\n1.5,1200.5\n-2,4\n"),
        ("UPPER.TSV", b"x\tunit_price\n1.5\t1200.5\n-2\t4"),
        ("no extension", b"x|unit_price\r1.5|1200.5\r-2|4\r"),
        ("unicode text.txt", &utf16.collect::<Vec<_>>()),
        ("german.csv", b"\xef\xbb\xbfx;unit_price\r\n1,5;1.200,5\r\n;\r\n-2;4\r\n;\r\n"),
        ("french.csv", "sep=;\nx;unit_price\n1,500;1\u{202f}200,5\n−2;4\n".as_bytes()),
        ("quoted.csv", b"\"x\",\"unit_price\"\n\"1,5\",\"1200,5\"\n\"-2\",\"4\"\n"),
        ("thousands.csv", b"x,unit_price\n1.500,\"1,200.50\"\n-2.000,4\n"),
        ("title.csv", b"Prices; by x,\nx,\nYear,2024\n\nx,unit_price\n\n1.5,1200.5\n  \n-2,4\n"),
        ("year.csv", b"2024\nx,unit_price\n1.5,1200.5\n-2,4\n"),
        ("index.csv", b",x,unit_price\n0,1.5,1200.5\n1,-2,4\n"),
        ("text.csv", b"x,note,unit_price,note\n1.5,\"a, \"\"b\"\"\nc\",1200.5,caf\xe9\n-2,x,4\n"),
        ("padded.csv", b" x , \"a, b\" , \"unit_price\" \n 1.5 , \"c, d\" , 1200.5\n -2 , e , 4 \n"),
        ("case.csv", b"X,Unit Price\n1.5,1200.5\n-2,4\n"),
        ("exact wins.csv", b"X,x,unit_price\n7,1.5,1200.5\n7,-2,4\n"),
        ("trailing.csv", b"x,unit_price\n15E-1,+1200.5,\n-2,4,\n"),
        ("savetxt.csv", b"# x,unit_price\n1.500000e+00,1.200500e+03\n-2.000000e+00,4.000000e+00\n"),
    ];
    let folder = Folder::new();
    for (name, table) in tables {
        assert_eq!(printed(&["run", PRODUCT, "--at", &folder.file(name, table)]), PRODUCTS, "{name}");
    }
    assert_eq!(printed(&["run", "2x", "--at", &folder.file("one.csv", "x\n1,5\n2\n")]), "y = [3, 4]\n");
}

#[test]
fn a_bad_or_ambiguous_table_is_refused_with_its_line() {
    let tables = [
        ("x,y\r\n\r\n1,2\r\n\r\nn/a,3\r\n", "line 5: column `x` has `n/a`, which is not a number"),
        ("y,x\r\"a\rb\",1\rc,\r", "line 4: column `x` is empty"),
        ("y,x\n1,2\n3\n", "line 3: column `x` is empty"),
        ("x\n1\n\"\"\n2\n", "line 3: column `x` is empty"),
        ("x\n1e999\n", "`1e999`"),
        ("x\ntrue\n2\n", "line 3: column `x` has `2`, but true and false cannot be mixed"),
        ("x,y\n\"1,234\",2\n", "line 2: column `x` has `1,234`, which may be 1.234 or 1234"),
        ("x\n12\n1,234\n", "line 3: column `x` has `1,234`, which may be"),
        ("x;y\n1.234;2\n", "`1.234`, which may be 1.234 or 1234"),
        ("x\ty\n1.234\t2,5\n", "`1.234`, which may be"),
        ("x;y\n1,234;2.5\n", "`1,234`, which may be"),
        ("x,y\n1,2\n1,5,2\n", "line 3 has 3 cells, but line 1 has 2"),
        ("x,y,z\n1,2,\n1,5,2,\n", "line 3 has 4 cells"),
        ("x,y\n1,a\n2,\"b\n3,c\n", "line 3: a quote is never closed"),
        ("y,x\na,1\nb,2\nTotal,3\n", "line 4 looks like a row of totals"),
        ("x,x\n1,2\n", "gives `x` twice"),
        ("x,y\n", "no rows"),
        ("", "empty"),
        ("1,2\n3,4\n", "has no header"),
        ("a,b\n1,2\n", "the data has `a`, `b`"),
    ];
    let folder = Folder::new();
    for (table, cause) in tables {
        assert_fails(&["run", "x", "--at", &folder.file("table.csv", table)], cause);
    }
    assert_fails(&["run", "x", "--at", &folder.file("book.xlsx", "PK\x03\x04")], "save it as CSV");
}

#[test]
fn a_heading_in_another_case_is_used_only_where_that_is_plain() {
    let folder = Folder::new();
    let table = folder.file("table.csv", "X,E,Ab,AB\n0,5,1,2\n");
    assert_eq!(printed(&["run", "e^x", "--at", &table]), "y = [1]\n");
    assert_fails(&["run", "x*X", "--at", &table], "no value for `x`");
    assert_fails(&["run", "ab", "--at", &table], "no value for `ab`");
}

#[test]
fn a_value_counts_only_where_it_is_needed() {
    let folder = Folder::new();
    let (first, second) = (folder.file("a.csv", "id,x,bad\n1,2,?\n"), folder.file("b.csv", "id,z\n1,3\n"));
    let source = "good = x*z; other = bad[0]";
    assert_eq!(printed(&["run", source, "--fetch", "good", "--at", &first, "--at", &second]), "good = [6]\n");
    assert_eq!(printed(&["run", "bad", "--at", &first, "--at", "bad=1"]), "y = 1\n");
    assert_fails(&["show", "bad", "--at", &first], "`?`");
    assert_fails(&["run", "id", "--at", &first, "--at", &second], "twice");
}

#[test]
fn a_file_for_one_input_is_its_column_or_a_matrix() {
    let files = [
        ("a.csv", "1,2\n3,4\n", "[[1, 2], [3, 4]]"),
        ("b.csv", "# by hand\n1,5;2\n3;4\n", "[[1.5, 2], [3, 4]]"),
        ("c.csv", ",a,b\n0,1,2\n1,3,4\n", "[[1, 2], [3, 4]]"),
        ("pandas.csv", ",0,1\n0,1,2\n1,3,4\n", "[[1, 2], [3, 4]]"),
        ("title.csv", "A report,\n,\n1,2\n3,4\n", "[[1, 2], [3, 4]]"),
        ("nan.csv", "nan\n2\n", "[nan, 2]"),
        ("d.csv", "1\n2\n", "[1, 2]"),
        ("e.csv", "a,M\nx,2\ny,4\n", "[2, 4]"),
        ("f.json", "[[1, 2], [3, 4]]", "[[1, 2], [3, 4]]"),
    ];
    let folder = Folder::new();
    for (name, contents, wanted) in files {
        let at = format!("m={}", folder.file(name, contents));
        assert_eq!(printed(&["run", "m", "--at", &at]), format!("y = {wanted}\n"), "{name}");
    }
    assert_fails(
        &["run", "m", "--at", &format!("m={}", folder.file("g.csv", "1,?\n3,4\n"))],
        "line 1: column 2 has `?`",
    );
}

#[test]
fn json_is_read_as_python_and_pandas_write_it() {
    let files = [
        "\u{feff}{\"x\": [1.5, -2], \"note\": \"NaN \\\" I\", \"Unit Price\": [1200.5, 4], \"more\": {\"a\": [{}]}}",
        r#"{"about":{"a":1,"b":2},"x":{"0":1.5,"1":-2.0},"unit_price":{"0":1200.5,"1":4.0},"note":{"0":"a","1":null}}"#,
        r#"[{"x":1.5,"unit_price":1200.5},{"unit_price":4,"x":-2,"note":"a"}]"#,
        r#"{"0":{"x":1.5,"unit_price":1200.5},"1":{"x":-2,"unit_price":4}}"#,
        r#"{"columns":["x","note","unit_price"],"index":[0,1],"data":[[1.5,"a",1200.5],[-2,"b",4]]}"#,
        r#"{"schema":{"fields":[{"name":"x"}]},"data":[{"x":1.5,"unit_price":1200.5},{"x":-2,"unit_price":4}]}"#,
        "{\"x\":1.5,\"unit_price\":1200.5}\n{\"x\":-2,\"unit_price\":4}\n",
    ];
    let folder = Folder::new();
    for json in files {
        assert_eq!(printed(&["run", PRODUCT, "--at", &folder.file("data.JSON", json)]), PRODUCTS, "{json}");
    }
    let file = folder.file("special.json", r#"{"x": [[NaN, Infinity], [-Infinity, -0.0]], "w": 2}"#);
    assert_eq!(printed(&["run", "w*x", "--at", &file]), "y = [[nan, inf], [-inf, -0]]\n");

    let bad = [
        ("{\"x\": [1,\n null]}", "line 2: `x[1]` has `null`"),
        (r#"{"x": [[1, 2], [3]]}"#, "ragged"),
        (r#"{"x": [1, [2]]}"#, "ragged"),
        (r#"{"x": [[], 2]}"#, "ragged"),
        (r#"{"x": [1, {"a": 2}]}"#, "objects among its numbers"),
        (r#"{"x": 1, "x": 2}"#, "used before"),
        (r#"[{"x": 1}, {}, {"x": 2}]"#, "lacks this key"),
        (r#"[{"x": 1}, {"a": 2}]"#, "missing from the last row"),
        (r#"{"a": {"0": 1, "1": 2}, "x": {"1": 2, "0": 1}}"#, "same order"),
        (r#"{"x": [1, 2"#, "not valid JSON"),
        ("[1, 2]", "needs a name"),
    ];
    for (json, cause) in bad {
        assert_fails(&["run", "x + a", "--at", &folder.file("bad.json", json)], cause);
    }
}

#[test]
fn a_formula_gets_the_dtypes_that_it_needs() {
    let folder = Folder::new();
    let table = folder.file("table.csv", "x,i,j,mask,stamp\n10,1,0,1,1700000000000000001\n25,0,0,0,2\n");
    let archive = folder.archive(&[
        ("w", Array::from([0.5f32, 1.5])),
        ("n", Array::from([3i64, 4])),
        ("k", Array::from([1, 0])),
        ("flag", Array::from([true, false])),
    ]);
    let run = |more: &[&str]| printed(&[&["run"], more, &["--at", &table, "--at", &archive]].concat());
    assert_eq!(run(&["x/4"]), "y = [2.5, 6.25]\n");
    assert_eq!(run(&["gather(x, i + j)/4"]), "y = [6.25, 2.5]\n");
    assert_eq!(run(&["where(mask, x, flag)"]), "y = [10, 0]\n");
    assert_eq!(run(&["gather(w*n, k)*x"]), "y = [60, 37.5]\n");
    assert_eq!(run(&["sum(n^2)", "--grad", "n"]), "y = 25\ndy_dn = [6, 8]\n");
    assert!(run(&["w*n", "--json"]).contains(r#""dtype": "f32""#));
    // A formula that accepts the stored dtypes computes in them.
    assert_eq!(run(&["n/2"]), "y = [1, 2]\n");
    assert_eq!(printed(&["diff", "n^2", "--at", &archive]), "2*n\n= [6, 8]\n");

    assert_fails(&["run", "gather(x, w)", "--at", &table, "--at", &archive], "i64, which cannot hold 0.5");
    assert_fails(&["run", "stamp/3", "--at", &table], "f64, which cannot hold 1700000000000000001");
    assert_fails(&["run", "w*n + [1, 2, 3]", "--at", &archive], "do not broadcast");
}

/// Saves `sum(w x)` for `f32`s as a GraphDef, in which `w` is a weight.
fn model(folder: &Folder) -> String {
    let (source, file) = ("w = [3, 4]; loss = sum(w x)", folder.path("model.pb"));
    printed(&["show", source, "--at", "x=[0,0]", "--dtype", "f32", "--stage", "traced", "--format", "pb", "-o", &file]);
    file
}

#[test]
fn a_model_takes_numbers_that_its_dtypes_can_hold() {
    let folder = Folder::new();
    let model = model(&folder);
    let exact = folder.archive(&[("x", Array::from([0.5, 2.0])), ("w", Array::from([2u8, 1]))]);
    assert_eq!(printed(&["run", &model, "--at", &exact]), "loss = 3\n");
    // A heading in another case is for the placeholder, but does not replace the weight.
    assert_eq!(printed(&["run", &model, "--at", &folder.file("a.csv", "X,W\n0.1,9\n0,9\n")]), "loss = 0.3\n");
    assert_fails(&["run", &model, "--at", &folder.archive(&[("x", Array::from([0.5, 0.1]))])], "cannot hold 0.1");
    assert_fails(&["run", &model, "--at", &folder.file("b.csv", "x\n1\n16777217\n")], "cannot hold 16777217");
    assert_fails(&["run", &model, "--at", &folder.file("c.csv", "x\n1\n1e300\n")], "cannot hold 1e300");
}

#[test]
fn a_weight_that_cannot_be_read_is_an_error() {
    let folder = Folder::new();
    let model = model(&folder);
    let complex = |name: &str| {
        let header = format!(r#"{{"{name}":{{"dtype":"C64","shape":[2],"data_offsets":[0,16]}}}}"#);
        folder.file("weights.safetensors", [&header.len().to_le_bytes()[..], header.as_bytes(), &[0; 16]].concat())
    };
    assert_fails(&["run", &model, "--at", "x=[1,1]", "--at", &complex("w")], "array `w`: its dtype is C64");
    assert_fails(&["run", &model, "--at", "x=[1,1]", "--at", &folder.file("w.csv", "w\n1\n?\n")], "line 3");
    let (status, out, warning) = egrad(&["run", &model, "--at", "x=[1,1]", "--at", &complex("other")], b"");
    assert!(status == 0 && out == "loss = 7\n" && warning.contains("skipping `other`"), "{out}{warning}");
}

#[test]
fn what_is_written_reads_back() {
    let folder = Folder::new();
    let source = "s = sum(x); v = x[:2]/3; t = reshape(arange(12) - 0.5, [3, 2, 2]); b = x > 0; w = 1/(x - 1); z = zeros([0, 2])";
    let again = "S = s; V = v; T = t; B = b; W = w; Z = z";
    let wanted = printed(&["run", &format!("{source}; {again}"), "--at", "x=[1,-2,1e300]", "--json"]);
    for extension in ["csv", "TSV", "json", "npz", "safetensors"] {
        let file = folder.path(&format!("out.{extension}"));
        assert_eq!(printed(&["run", source, "--at", "x=[1,-2,1e300]", "-o", &file]), "");
        assert_eq!(printed(&["run", again, "--at", &file, "--json"]), wanted, "{extension}");
    }
    assert_eq!(safetensors::load(folder.path("out.safetensors")).unwrap()["b"], Array::from([true, false, true]));

    let written = |name: &str, more: &[&str]| {
        printed(&[&["run", "--at", "x=[0.1,2]", "--dtype", "f32", "-o", &folder.path(name)], more].concat());
        folder.path(name)
    };
    let table = fs::read_to_string(written("out.csv", &["sum(x)", "--grad", "x", "--fetch", "y", "--hessian", "x"]));
    assert_eq!(table.unwrap(), "y[],dy_dx,\"hessian_y_x[:,0]\",\"hessian_y_x[:,1]\"\n2.1,1.0,0.0,0.0\n,1.0,0.0,0.0\n");
    assert_eq!(npy::read(File::open(written("out.npy", &["x"])).unwrap()).unwrap(), Array::from([0.1f32, 2.0]));
    let json = written("out.json", &["x"]);
    assert_eq!(
        printed(&["run", "a = y", "--at", &json, "--json"]).replace("\"a\"", "\"y\""),
        fs::read_to_string(json).unwrap()
    );
    assert_fails(&["run", "x", "--at", "x=1", "--grad", "x", "-o", &folder.path("two.npy")], "2 results");
}

#[test]
fn narrow_arrays_are_inputs() {
    assert_eq!(printed(&["run", "h + 1", "--at", &format!("h={}", data("numpy/float16.npy"))]), "y = [1, 1]\n");
}

#[test]
fn a_huge_result_without_elements_is_written_at_once() {
    let (folder, source) = (Folder::new(), "zeros([1000000000000, 0])");
    assert_eq!(printed(&["run", source]), "y = []\n");
    let json = printed(&["run", source, "--json"]);
    assert!(json.contains(r#""shape": [1000000000000, 0], "value": []"#), "{json}");
    for name in ["out.json", "out.npz", "out.safetensors"] {
        printed(&["run", source, "-o", &folder.path(name)]);
        assert_eq!(printed(&["run", "y", "--at", &folder.path(name), "--json"]), json.replace("\"y\"", "\"f\""));
    }
    assert_fails(&["run", source, "-o", &folder.path("out.csv")], "no columns");
    assert_eq!(Array::zeros(DType::F32, [2, 0]).unwrap().values().to_string(), "[[], []]");
}

#[cfg(target_os = "linux")]
#[test]
fn a_large_array_is_never_copied() {
    // The array takes 160 MB, and the program itself less than 140.
    let limited = |megabytes: usize, arguments: &[&str]| {
        let script = format!("ulimit -v {}; exec \"$@\" --threads 1", megabytes * 1000);
        let mut shell = std::process::Command::new("sh");
        let output =
            shell.args(["-c", &script, "sh", env!("CARGO_BIN_EXE_egrad"), "run"]).args(arguments).output().unwrap();
        (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    let folder = Folder::new();
    for name in ["out.npz", "out.safetensors"] {
        assert_eq!(limited(300, &["ones([20000000])", "-o", &folder.path(name)]), (Some(0), String::new()));
    }
    assert_eq!(limited(300, &["sum(y)", "--at", &folder.path("out.npz")]), (Some(0), "f = 20000000\n".to_owned()));
    let (status, message) = limited(150, &["sum(y)", "--at", &folder.path("out.safetensors")]);
    assert!(status == Some(1) && message.contains("out of memory"), "{message}");
}
