//! What was studied: the data, the split and the network.

use anyhow::Result;
use maud::{Markup, html};
use serde::Serialize;

use crate::analyze::scaling::Scaling;
use crate::analyze::{Answers, Study, Task};
use crate::data::{Origin, listed};
use crate::notes;
use crate::report::{Section, table};
use crate::stages::NetworkSummary;

#[derive(Serialize)]
pub struct Overview {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    credit: Option<&'static str>,
    task: Task,
    #[serde(skip_serializing_if = "Option::is_none")]
    classes: Option<usize>,
    /// The names in a table's header.
    input_columns: Vec<String>,
    answer_columns: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scaling: Option<Scaling>,
    examples: usize,
    /// Rows of the user's files, from 0.
    train_rows: Vec<usize>,
    test_rows: Vec<usize>,
    network: NetworkSummary,
    /// The network as an architecture file.
    architecture: Option<String>,
    architecture_was_chosen: bool,
}

impl Overview {
    pub fn of(study: &Study) -> Self {
        Self {
            name: study.data.name.clone(),
            credit: study.data.credit,
            task: study.data.answers.task(),
            classes: if let Answers::Labels(labels) = &study.data.answers { Some(labels.count()) } else { None },
            input_columns: if let Origin::Table { columns, .. } = &study.data.origin {
                columns.clone()
            } else {
                Vec::new()
            },
            answer_columns: study.data.answer_columns.clone(),
            scaling: study.data.scaling.clone(),
            examples: study.examples_given,
            train_rows: study.rows[study.train()].to_vec(),
            test_rows: study.rows[study.test()].to_vec(),
            network: NetworkSummary::of(&study.arch),
            architecture: study.arch.to_toml(),
            architecture_was_chosen: study.data.design.is_some(),
        }
    }
}

impl Section for Overview {
    const KEY: &str = "data";
    const TITLE: &str = "Data";

    fn finding(&self) -> String {
        let task = self.classes.map_or("as a regression".into(), |classes| format!("in {classes} classes"));
        let (train, test) = (self.train_rows.len(), self.test_rows.len());
        format!("{} examples ({}), {task}; {train} for training and {test} for testing.", self.examples, self.name)
    }

    fn render(&self) -> Result<Markup> {
        Ok(html! {
            p { (self.finding()) " The split is a plain shuffle, fixed by the seed." }
            @if let Some(credit) = self.credit { p.credit { (credit) } }
            @if !self.input_columns.is_empty() { p { "The inputs are the columns " (listed(&self.input_columns)) "." } }
            @if !self.answer_columns.is_empty() { p { "What is predicted: " (listed(&self.answer_columns)) "." } }
            @if self.scaling.is_some() {
                p {
                    "Each channel or column of the inputs was shifted and scaled to mean 0 and variance 1 on "
                    @if self.task == Task::Regression { "training examples." }
                    @else { "held-out inputs, without their labels, since the certificate's prior may not see the training ones." }
                }
            }
            @for note in notes::all() { p.credit { (note) "." } }
            p {
                "The network" @if self.architecture_was_chosen { ", chosen from the shape of the data" } ": "
                (self.network.sentence().to_lowercase()) ". α is a stage's channels over the width."
            }
            (table(NetworkSummary::HEADINGS, self.network.rows()))
        })
    }

    fn left_out(&self) -> Option<String> {
        let (used, given) = (self.train_rows.len() + self.test_rows.len(), self.examples);
        let all = if self.classes.is_some() { "; `bnn certify --method last-layer` can use them all" } else { "" };
        (used < given).then(|| {
            format!(
                "{} examples. A random {used} of the {given} were used, to keep within time and memory. \
                 --time-budget or --max-examples sets the number{all}",
                given - used
            )
        })
    }
}
