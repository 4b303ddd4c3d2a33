use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn pairs(bytes: impl AsRef<[u8]>) -> Vec<(String, String)> {
    let list = JobList::parse(bytes.as_ref()).unwrap();
    list.jobs.into_iter().map(|job| (job.id, job.reference.unwrap_or_default())).collect()
}

fn two_jobs(references: [&str; 2]) -> Vec<(String, String)> {
    vec![("job_1".into(), references[0].into()), ("Job_2".into(), references[1].into())]
}

#[test]
fn tables_read_alike_however_they_were_saved() {
    for text in [
        "job_id,reference\njob_1,ORD-1\nJob_2,ออเดอร์ 2\n",
        "\u{feff}JOB ID;Reference\r\n\r\njob_1;ORD-1\r\n;\r\nJob_2;ออเดอร์ 2",
        "reference\tjobId\rORD-1\tjob_1\rออเดอร์ 2\tJob_2\r",
        "sep=;\nPending \"job IDs\n\nOrder No.;_ppay_job_id;Total\nORD-1;job_1;1,5\nออเดอร์ 2;Job_2;3\n;Total;4,5\n",
        "Open job ids,,\n,,\n,job_id,reference\n,job_1,ORD-1\n,Job_2,ออเดอร์ 2\n",
        "รายการค้างชำระ\nรหัสงาน,เลขอ้างอิง\njob_1,ORD-1\nJob_2,ออเดอร์ 2\n",
        "\"job_id\", \"reference\"\n \"job_1\", \"ORD-1\"\n=\"Job_2\", ออเดอร์ 2\u{a0}\n",
        "order_id,reference,job_id,note\n7,ORD-1,job_1,\"two\nlines\"\n8,ออเดอร์ 2,Job_2,5\" tall\n",
        "job_id,reference\njob_1,\njob_1,ORD-1\n\u{feff}job_id,reference\nJob_2,ออเดอร์ 2\njob_1,ORD-1\n",
        " job_id | reference \n--------+-----------\n job_1  | ORD-1\n Job_2  | ออเดอร์ 2\n(2 rows)\n\n",
        "+---+---+\n| job_id | reference |\n+---+---+\n| job_1 | ORD-1 |\n| NULL | 3 |\n| Job_2 | ออเดอร์ 2 |\n+---+---+\n\
         3 rows in set (0.00 sec)\n",
        r#"[{"jobId": "job_1", "reference": "ORD-1"}, {"order": "ออเดอร์ 2", "job_id": "Job_2"}]"#,
    ] {
        assert_eq!(pairs(text), two_jobs(["ORD-1", "ออเดอร์ 2"]), "{text}");
    }
}

#[test]
fn thai_survives_the_encodings_that_excel_writes() {
    let text = "job_id\treference\r\njob_1\tORD-1\r\nJob_2\tออเดอร์ 2\r\n";
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(pairs(utf16), two_jobs(["ORD-1", "ออเดอร์ 2"]));
    assert_eq!(pairs(encoding_rs::WINDOWS_874.encode(text).0), two_jobs(["ORD-1", "ออเดอร์ 2"]));
}

#[test]
fn ids_alone_need_no_header() {
    for text in [
        "job_1\nJob_2\n",
        "Open orders, 2 January\n\n job_1 \r\n\"Job_2\",\r\n",
        "meta_value\njob_1\nNULL\nJob_2\n",
        " job_id \n--------\n job_1\n Job_2\n(2 rows)\n",
        r#"["job_1", "Job_2"]"#,
    ] {
        assert_eq!(pairs(text), two_jobs(["", ""]), "{text}");
    }
    assert_eq!(pairs("[9007199254740993000000001]")[0].0, "9007199254740993000000001");
}

#[test]
fn a_header_alone_says_that_nothing_is_open() {
    for text in ["job_id,reference\n", " job_id \n--------\n(0 rows)\n", "[]"] {
        assert_eq!(JobList::parse(text.as_bytes()), Ok(JobList::default()), "{text}");
    }
}

#[test]
fn lines_without_a_job_are_counted() {
    let list = JobList::parse(b"Open orders\n\njob_id,reference\n\n\njob_1,\"a\nb\"\n,ORD-2\n").unwrap();
    assert_eq!(list.ignored, [1, 8]);
}

#[test]
fn an_unclear_list_is_refused_with_its_cause() {
    for (text, cause) in [
        ("", "is empty"),
        (" \r\n,,\r\n", "is empty"),
        ("PK\x03\x04\0\0", "not text"),
        ("<!DOCTYPE html>\n<html>", "web page"),
        ("Could not connect to the database\n", "line 1 of the job list has no job id"),
        ("job_1,ORD-1\n", "line 1 of the job list has several columns"),
        ("job_1,Order 1\njob_2\n", "line 1 of the job list has several columns"),
        ("id,status\n1,pending\n", "line 1 of the job list has several columns"),
        ("job_id,old_job_id\na,b\n", r#"could be the job id, "job_id" and "old_job_id""#),
        ("job_id,ref,Reference\na,b,c\n", "could be the reference"),
        ("job_id,reference\n\njob_1,Smith, John\n", "line 3 of the job list has more cells"),
        ("job_id,reference\njob_1,\"ORD-1\njob_2,ORD-2\n", "line 2 of the job list opens a quote"),
        ("job_id\n1.23457E+17\n", "spreadsheet has rounded"),
        ("job_id,reference\nNULL,A\n", "no row of the job list has a job id"),
        ("job_id\n..\n", "cannot be a job id"),
        ("job_id,reference\njob_1,A\njob_1,B\n", r#"line 3 of the job list gives job "job_1" the reference "B""#),
        (r#"{"error": "denied"}"#, "not a JSON array"),
        (r#"["job_1", "job_"#, "not a JSON array"),
        (r#"[{"order": 7}]"#, "item 1 of the job list has no job id"),
    ] {
        let message = JobList::parse(text.as_bytes()).unwrap_err().to_string();
        assert!(message.contains(cause), "{text:?} gave: {message}");
    }
    assert_eq!(JobList::parse(&vec![b'a'; MAX_LIST_BYTES + 1]), Err(ListError::TooLarge));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), cases: 128, ..ProptestConfig::default() })]

    #[test]
    fn what_a_csv_writer_wrote_is_read_back(
        jobs in prop::collection::btree_map("j[0-9][a-zA-Z0-9_/?-]{0,8}", "r[ก-ฮa-z ,;|\t\"\n]{0,8}z", 0..8),
        separator in prop::sample::select(b",;\t|".to_vec()),
    ) {
        let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
        writer.write_record(["job_id", "reference"]).unwrap();
        jobs.iter().for_each(|(id, reference)| writer.write_record([id, reference]).unwrap());
        prop_assert_eq!(pairs(writer.into_inner().unwrap()), jobs.into_iter().collect::<Vec<_>>());
    }

    #[test]
    fn any_text_gives_usable_ids_or_an_error(text in "(job_id|[a1ก\u{feff}.,;|\t\r\n\" \\[\\]#-]){0,40}") {
        for job in JobList::parse(text.as_bytes()).unwrap_or_default().jobs {
            prop_assert!(job.id.contains(char::is_alphanumeric) && !job.id.contains(char::is_control));
        }
    }
}
