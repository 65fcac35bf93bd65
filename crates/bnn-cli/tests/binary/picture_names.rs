//! Pictures, and a table of their answers in another order: matched by name or refused, and never paired by position.

use crate::support::{Scratch, numbers};

const POSTERIOR: &str = "posterior --method gp --arch net.toml --x test --x-test test --noise-var 1e-8 --divide-by 255";
const PLAIN: [&str; 4] = ["im1.png", "im2.png", "im3.png", "im4.png"];
const NUMBERED: [&str; 4] = ["1.png", "2.png", "3.png", "4.png"];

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
        (NUMBERED, "id,file,age\n1,3,30\n2,1,10\n3,4,40\n4,2,20\n".into(), ["column 1", "column 2"]),
        (NUMBERED, "nr,file,age\n1,3.png,30\n2,1.png,10\n3,5.png,40\n4,2.png,20\n".into(), ["column 2", "4.png"]),
    ] {
        with_pictures(files, &table).assert_refused(&format!("{POSTERIOR} --y y.csv:age"), &words);
    }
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
