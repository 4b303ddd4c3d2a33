//! Each case runs on both stores.

mod admit;
mod change;
mod claim;
mod history;
mod read;

use futures_util::future::BoxFuture;

use super::test_store::TestStore;
use crate::support::{PgBouncer, Postgres};

type Case = fn(TestStore) -> BoxFuture<'static, ()>;

macro_rules! suite {
    ($($module:ident { $($case:ident,)* })*) => {
        const CASES: &[(&str, Case)] = &[$($((stringify!($case), |rig| Box::pin($module::$case(rig))),)*)*];

        mod embedded {
            $($(
                #[tokio::test]
                async fn $case() {
                    super::$module::$case(super::TestStore::embedded().ready().await).await;
                }
            )*)*
        }
    };
}

suite! {
    admit {
        an_event_comes_back_as_it_went_in,
        keys_are_per_route_and_an_event_without_one_is_always_new,
        any_text_can_be_a_key,
        a_batch_is_a_duplicate_only_when_all_its_keys_are_known,
        racing_duplicates_make_one_event,
        a_resend_is_noted_and_revives_an_exhausted_event,
        observed_keys_absorb_and_stay_out_of_sight,
        a_real_event_replaces_a_recovered_one_that_waits,
        a_recovered_event_that_was_sent_absorbs_one_real_one,
        a_recovered_event_yields_to_a_known_alias,
        racing_real_and_recovered_events_make_one_delivery,
    }
    claim {
        what_is_due_goes_oldest_first,
        lanes_have_their_own_queues,
        a_reference_goes_one_at_a_time_in_the_order_it_happened,
        serial_order_passes_a_failing_event,
        strict_order_waits_for_a_failing_event,
        giving_up_strict_order_frees_what_waited,
        an_untried_event_in_its_delay_holds_back_later_ones,
        an_event_that_is_due_again_at_once_keeps_its_place_when_the_clock_steps_back,
        a_crowded_reference_holds_up_no_other,
        trials_try_each_delivery_in_rotation,
        a_trial_keeps_the_order_of_a_reference,
        an_abandoned_lease_comes_back_and_its_late_result_is_stale,
        a_pause_holds_across_a_restart,
        whatever_makes_work_notifies_the_lane,
    }
    change {
        replay_and_discard_record_who_and_why,
        hasten_and_rebase_move_what_is_due,
        erasing_keeps_the_key_and_spares_what_is_unfinished,
        expiry_takes_bodies_then_keys_and_nothing_unfinished,
        a_key_lasts_as_long_as_any_event_that_has_it,
        new_keys_replace_the_old_and_change_nothing_else,
        an_event_with_new_keys_still_expires_for_good,
        imported_events_carry_on_where_they_were,
        a_rename_carries_keys_queue_and_pause,
        a_route_cannot_take_over_a_path_unannounced,
    }
    read {
        each_filter_narrows_the_listing,
        pages_cover_everything_once_in_both_directions,
        large_bodies_page_too,
        kept_answers_count_towards_a_pages_size,
        the_overview_counts_each_lane,
        values_swap_all_or_none,
        values_list_by_prefix_in_byte_order,
        racing_swaps_lose_no_update,
    }
    history {
        random_histories_keep_the_order_rules,
        racing_schedulers_never_share_a_reference,
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn postgres() {
    let postgres = Postgres::start();
    run_all(&postgres, |name| postgres.url(name)).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn postgres_behind_a_transaction_pool() {
    let mut postgres = Postgres::start();
    // The pooler keeps the sessions of each case's database.
    postgres.restart_with("max_connections = 250");
    let pooler = PgBouncer::start(&postgres, "transaction", 3);
    run_all(&postgres, |name| pooler.url(name)).await;
}

/// One server for all, since starting it takes longer than most cases.
async fn run_all(postgres: &Postgres, url: impl Fn(&str) -> String) {
    let mut failed = Vec::new();
    for (number, (name, case)) in CASES.iter().enumerate() {
        let database = format!("case_{number}");
        postgres.create_database(&database);
        if tokio::spawn(case(TestStore::postgres(&url(&database)).ready().await)).await.is_err() {
            failed.push(name);
        }
    }
    assert!(failed.is_empty(), "{failed:#?}");
}
