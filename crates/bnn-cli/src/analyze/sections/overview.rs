//! What was studied: the data, the split and the network.

use anyhow::Result;
use maud::{Markup, html};
use serde::Serialize;

use crate::analyze::{Answers, Study, Task};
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
    examples: usize,
    /// Rows of the user's files, from 0.
    train_rows: Vec<usize>,
    test_rows: Vec<usize>,
    network: NetworkSummary,
}

impl Overview {
    pub fn of(study: &Study) -> Self {
        Self {
            name: study.data.name.clone(),
            credit: study.data.credit,
            task: study.data.task(),
            classes: if let Answers::Labels(labels) = &study.data.answers { Some(labels.count) } else { None },
            examples: study.examples_given,
            train_rows: study.rows[study.train()].to_vec(),
            test_rows: study.rows[study.test()].to_vec(),
            network: NetworkSummary::of(&study.arch),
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
            p { "The network: " (self.network.sentence().to_lowercase()) ". α is a stage's channels over the width." }
            (table(NetworkSummary::HEADINGS, self.network.rows()))
        })
    }

    fn warnings(&self) -> Vec<String> {
        let (used, given) = (self.train_rows.len() + self.test_rows.len(), self.examples);
        let warning = format!(
            "only a random {used} of the {given} examples were used, to keep within time and memory; \
             --max-examples sets the number"
        );
        (used < given).then_some(warning).into_iter().collect()
    }
}
