//! Pictures, and a table of their answers in another order: matched by name or refused, and never paired by position.

use crate::support::{Scratch, numbers};

const POSTERIOR: &str = "posterior --method gp --arch net.toml --x test --x-test test --noise-var 1e-8 --divide-by 255";
const PLAIN: [&str; 4] = ["im1.png", "im2.png", "im3.png", "im4.png"];
const NUMBERED: [&str; 4] = ["1.png", "2.png", "3.png", "4.png"];
const BARE: [&str; 4] = ["1", "2", "3", "4"];

/// Four pictures that a linear network tells apart, in the folder `test`, and the table `y.csv`.
fn with_pictures(files: [&str; 4], table: &str) -> Scratch {
    let scratch = Scratch::new();
    let layers = "[{ type = 'flatten' }, { type = 'dense', channels = 1 }]";
    scratch.write("net.toml", format!("input = {{ channels = 1, shape = [1, 4] }}\nlayers = {layers}"));
    for (index, file) in files.iter().enumerate() {
        scratch.save_picture(&format!("test/{file}"), &[0, 1, 2, 3].map(|pixel| if pixel == index { 255 } else { 0 }));
    }
    scratch.write("y.csv", table);
    scratch
}

/// A table that gives the pictures, in sorted order, the ages 10 to 40. Its own rows are in another.
fn shuffled(heading: &str, names: [&str; 4]) -> String {
    let rows = [2, 0, 3, 1].map(|index| format!("{},{}\n", names[index], 10 * (index + 1)));
    format!("{heading},age\n{}", rows.concat())
}

#[track_caller]
fn assert_ages(files: [&str; 4], table: &str, y: &str) {
    let ages = numbers(&with_pictures(files, table).json(&format!("{POSTERIOR} --y {y}"))["mean"]);
    assert!(ages.iter().zip([10.0, 20.0, 30.0, 40.0]).all(|(a, b)| (a - b).abs() < 1e-3), "{table}: {ages:?}");
}

#[test]
fn names_are_matched_however_they_are_spelt() {
    let padded = ["0001.png", "0002.png", "0003.png", "0004.png"];
    let long = ["90071992547409921", "90071992547409922", "90071992547409923", "90071992547409924"];
    let long_files = long.map(|id| format!("{id}.png"));
    let in_classes = ["a/1.png", "a/2.png", "b/1.png", "b/2.png"];
    for (files, names) in [
        (PLAIN, PLAIN),
        (PLAIN, ["im1", "im2", "im3", "im4"]),
        (PLAIN, ["test/im1.png", "test/im2.png", "./test/im3.png", "test/im4.png"]),
        (PLAIN, ["/data/all/im1.png", "/data/all/im2.png", "/data/all/im3.png", "/data/all/im4.png"]),
        (PLAIN, [r"C:\a\im1.png", r"C:\a\im2.png", r"C:\a\im3.png", r"C:\a\im4.png"]),
        (PLAIN, ["im1.jpg", "im2.tif", "IM3.PNG", "im4"]),
        (padded, ["0001", "0002", "0003", "0004"]),
        (padded, ["1", "2", "3", "4"]),
        (NUMBERED, ["1.0", "2.0", "3.0", "4.0"]),
        (["001.png", "01.png", "1.png", "2.png"], ["001", "01", "1", "2"]),
        (["1.10.png", "1.20.png", "1e5.png", "2e5.png"], ["1.10", "1.20", "1e5", "2e5"]),
        (long_files.each_ref().map(String::as_str), long),
        (["ae\u{301}.png", "b\u{e9}.png", "c.png", "d.png"], ["a\u{e9}.png", "be\u{301}.png", "c.png", "d.png"]),
        (in_classes, ["x/a/1.png", "x/a/2.png", "x/b/1.png", "x/b/2.png"]),
    ] {
        assert_ages(files, &shuffled("image", names), "y.csv:age");
        assert_ages(files, &shuffled("image", names), "y.csv");
        assert_ages(files, &shuffled("scan", names), "y.csv:age");
    }
    assert_ages(PLAIN, &shuffled("", PLAIN), "y.csv");
    assert_ages(PLAIN, shuffled("", PLAIN).split_once('\n').unwrap().1, "y.csv:2");
    let both = shuffled("image", ["test/im1.png", "test/im2.png", "test/im3.png", "test/im4.png"]);
    assert_ages(PLAIN, &(both + "train/im1.png,7\ntrain/im2.png,8\n"), "y.csv:age");
}

#[test]
fn a_counter_or_the_answers_are_not_taken_for_names() {
    assert_ages(NUMBERED, "index,file,age\n1,3,30\n2,1,10\n3,4,40\n4,2,20\n", "y.csv:age");
    assert_ages(["10.png", "20.png", "30.png", "40.png"], "age,file\n30,30\n10,10\n40,40\n20,20\n", "y.csv:age");
    for table in [
        "age\n10\n20\n30\n40\n",
        ",age\n0,10\n1,20\n2,30\n3,40\n",
        "age,image_width,sex\n10,31,f\n20,62,m\n30,75,f\n40,70,m\n",
    ] {
        assert_ages(PLAIN, table, "y.csv:age");
    }
}

#[test]
fn names_that_do_not_fit_are_refused() {
    let in_classes = ["a/1.png", "a/2.png", "b/1.png", "b/2.png"];
    for (files, table, words) in [
        (PLAIN, shuffled("image", ["im1.png", "im2.png", "im3.png", "im5.png"]), ["3 of the 4", "im4.png"]),
        (PLAIN, shuffled("image", ["im1.png", "im2.png", "im2.png", "im4.png"]), ["twice", "line 5"]),
        (PLAIN, shuffled("scan", ["9.0072E+16"; 4]), ["seems to hold names", "9.0072E+16"]),
        (PLAIN, "age,image_id\n30,7\n10,7\n40,8\n20,8\n".into(), ["seems to hold names", "image_id"]),
        (PLAIN, shuffled("image", PLAIN).replace("30", "about 30"), ["line 2", "about 30"]),
        (PLAIN, shuffled("who", ["w", "x", "y", "z"]), ["column 1 (\"who\")", "im1.png"]),
        (PLAIN, shuffled("subject", ["1", "2", "3", "4"]), ["seems to hold names", "remove that column"]),
        (PLAIN, shuffled("image", ["test/im1.png", "test/im2.png", "train/im3.png", "test/im4.png"]), ["3 of", "im3"]),
        (PLAIN, "age,code\n30,003\n10,001\n40,004\n20,002\n".into(), ["column 2", "\"003\""]),
        (in_classes, "file,age\n1.png,10\n2.png,20\n3.png,30\n4.png,40\n".into(), ["fits both", "b/1.png"]),
        (NUMBERED, "nr,file,age\n1,3.png,30\n2,1.png,10\n3,5.png,40\n4,2.png,20\n".into(), ["column 2", "4.png"]),
    ] {
        with_pictures(files, &table).assert_refused(&format!("{POSTERIOR} --y y.csv:age"), &words);
    }
}

/// [`shuffled`], after a column that counts the rows from 1.
fn counted(headings: &str, names: [&str; 4]) -> String {
    let rows =
        [2, 0, 3, 1].into_iter().zip(1..).map(|(at, count)| format!("{count},{},{}\n", names[at], 10 * (at + 1)));
    format!("{headings},age\n{}", rows.collect::<String>())
}

#[test]
fn a_counter_yields_to_the_names_of_the_files() {
    let padded = ["001.png", "002.png", "003.png", "004.png"];
    for (files, table) in [
        (NUMBERED, counted("id,filename", NUMBERED)),
        (NUMBERED, counted("image_id,scan", NUMBERED)),
        (NUMBERED, counted("id,file", BARE)),
        (NUMBERED, counted(",scan", BARE)),
        (padded, counted("id,code", ["001", "002", "003", "004"])),
    ] {
        assert_ages(files, &table, "y.csv:age");
    }
}

#[test]
fn numbers_that_leave_the_order_in_doubt_are_refused() {
    let refused = |files, table: &str, words: &[&str]| {
        with_pictures(files, table).assert_refused(&format!("{POSTERIOR} --y y.csv:age"), words);
    };
    for headings in ["id,image_no", "id,scan", "no,scan", "patient_id,scan", "image_id,scan"] {
        refused(NUMBERED, &counted(headings, BARE), &["column 1", "column 2", "remove the one"]);
    }
    for (headings, names) in [
        ("id,file", PLAIN),
        ("sample,file", ["w.png", "x.png", "y.png", "z.png"]),
        ("id,scan", ["im1", "im2", "im3", "im4"]),
        ("id,scan", ["1", "2", "3", "5"]),
    ] {
        refused(NUMBERED, &counted(headings, names), &["column 2", "remove that column if column 1"]);
    }
    for (files, names) in [
        (PLAIN, BARE),
        (["s7_01_v2.png", "s7_02_v2.png", "s7_03_v2.png", "s7_04_v2.png"], BARE),
        (["t0.5.png", "t1.5.png", "t2.5.png", "t3.5.png"], ["0.5", "1.5", "2.5", "3.5"]),
        (
            ["20200101.png", "20200102.png", "20200201.png", "20200202.png"],
            ["2020-01-01", "2020-01-02", "2020-02-01", "2020-02-02"],
        ),
    ] {
        refused(files, &counted("no,frame", names), &["column 2", "remove that column if the rows"]);
    }
    refused(NUMBERED, &shuffled("", BARE), &["no heading", "head it \"file\""]);
    refused(PLAIN, &shuffled("ScanID", ["71", "72", "73", "74"]), &["ScanID", "remove that column"]);
    refused(["1.png", "2.png", "4.png", "5.png"], "id,age\n1,10\n2,20\n3,30\n4,40\n", &["3 of the 4", "5.png"]);
}

#[test]
fn columns_that_name_no_picture_do_not_stand_in_the_way() {
    let from_zero = ["0.png", "1.png", "2.png", "3.png"];
    for (files, heading, cells) in [
        (PLAIN, "height", ["170", "165", "181", "159"]),
        (PLAIN, "lipid", ["170", "165", "181", "159"]),
        (PLAIN, "date", ["2020-01-01", "2020-01-02", "2020-01-05", "2020-02-01"]),
        (PLAIN, "taken", ["05/01/2020 10:30", "02/01/2020 09:00", "07/01/2020 11:15", "01/02/2020 08:45"]),
        (PLAIN, "name", ["cat", "dog", "cat", "emu"]),
        (PLAIN, "id", BARE),
        (PLAIN, "image", BARE),
        (NUMBERED, "grade", ["1", "2", "2", "3"]),
        (from_zero, "index", BARE),
        (from_zero, "id", BARE),
    ] {
        let rows: String = cells.iter().zip(1..).map(|(cell, row)| format!("{cell},{}\n", 10 * row)).collect();
        assert_ages(files, &format!("{heading},age\n{rows}"), "y.csv:age");
    }
    assert_ages(NUMBERED, "id,mask,age\n3,m3.png,30\n1,m1.png,10\n4,m4.png,40\n2,m2.png,20\n", "y.csv:age");
    assert_ages(NUMBERED, ",id,name,age\n2,3,Al,30\n0,1,Bo,10\n1,4,Cy,40\n3,2,Di,20\n", "y.csv:age");
}

#[test]
fn a_table_may_label_more_pictures_than_there_are() {
    let table = "file,pet\nim9.png,emu\nim3.png,dog\nim1.png,cat\nim8.png,emu\nim4.png,cat\nim2.png,dog\nim7.png,cat\n";
    let result = with_pictures(PLAIN, table).json(&format!("{POSTERIOR} --labels --y y.csv:pet"));
    assert_eq!(result["predicted"], serde_json::json!(["cat", "dog", "dog", "cat"]));
}

#[test]
fn labels_from_another_folder_must_be_of_the_same_pictures() {
    let scratch = with_pictures(PLAIN, "");
    for file in ["cat/im1.png", "cat/im4.png", "dog/im2.png", "dog/im3.png"] {
        scratch.save_picture(&format!("sorted/{file}"), &[0; 4]);
    }
    scratch.assert_refused(&format!("{POSTERIOR} --labels --y sorted"), &["im2.png", "cat/im4.png"]);
}

#[test]
fn the_table_of_another_folder_with_the_same_names_is_refused() {
    let names = PLAIN.map(|file| format!("train/{file}"));
    let scratch = with_pictures(PLAIN, &shuffled("image", names.each_ref().map(String::as_str)));
    scratch.save_picture("train/im1.png", &[255, 0, 0, 0]);
    scratch.text(&format!("{POSTERIOR} --y y.csv:age"));
    scratch.save_picture("train/im2.png", &[9; 4]);
    scratch.assert_refused(&format!("{POSTERIOR} --y y.csv:age"), &["train/im2.png", "another picture"]);
}
