//! Every scenario against every kind of endpoint. Each cell is a test, such as `table::outage::mail`.
//!
//! A new kind is a line in `columns` and a file in `destinations/`. A new scenario is a line in `rows` and a function
//! in `scenarios/`. A row names the kinds that it does not apply to, each with the reason.

macro_rules! columns {
    ($cell:ident) => {
        $cell!(http);
        $cell!(mail);
        $cell!(command);
        $cell!(local);
        #[cfg(feature = "nats")]
        $cell!(nats);
        $cell!(hub);
        $cell!(till);
    };
}

macro_rules! rows {
    ($($file:ident::$scenario:ident $({ $($($exempt:ident)|+: $why:literal),+ $(,)? })?;)*) => {$(
        mod $scenario {
            macro_rules! cell {
                $($($(($exempt) => {};)+)+)?
                ($kind:ident) => {
                    #[test]
                    fn $kind() {
                        crate::scenarios::$file::$scenario(crate::destinations::$kind);
                    }
                };
            }
            columns!(cell);
        }
    )*};
}

rows! {
    sending::order;
    sending::envelope { mail: "a mail has only what its templates give" };
    sending::outage { local: "the file's own inbox is never away" };
    sending::pause;
    sending::pause_of_all_sending;

    apis::answer_rules;
    apis::refresh_token { mail: "it signs in only over TLS; tests/interop/mail has a server for that" };
    apis::attachment { http | command | local | nats | hub | till: "only a mail has parts" };

    backlog::latest_only;
    backlog::latest_only_for_a_backlog_from_before;
    backlog::expiry;
    backlog::expiry_in_an_outage { local: "the file's own inbox is never away" };
    backlog::first;
    backlog::batch { mail | local | nats: "each event is a message of its own", hub | till: "a link has its own batches" };

    repair::refusal {
        local | till: "an inbox stores whatever it is sent, and has a quarantine of its own",
    };
    repair::quarantine_and_repair;
    repair::quarantine_that_lets_others_pass;
    repair::replay;
    repair::replay_of_what_has_arrived {
        nats: "the stream drops the repeat unseen; tests/interop/nats has both sides of its duplicate window",
    };

    timers::timer;
    timers::exact_time;
    timers::schedule;
    timers::cancel;
    timers::cancel_too_late;
    timers::timer_retried_early;
    timers::clock_steps_back;
    timers::clock_spends_a_while_in_1970;
    timers::clock_falls_back_twice;
    timers::amended_or_replayed_timer;

    shaping::filter;
    shaping::template;
    shaping::structured_template { mail: "a mail's fields are text" };
    shaping::failing_filter_or_template;
    shaping::replay_and_amendment_take_the_current_shape;
    shaping::field_in_the_address { command | local | hub | till: "nothing of an event goes into its address" };
    shaping::shadow;

    contracts::breach_that_alerts;
    contracts::breach_that_quarantines;
    contracts::withheld_fields;
    contracts::withheld_from_filter_and_template;
    contracts::withheld_from_backlog_correction_and_replay;
    contracts::withheld_unless_a_schema_says_what_is_personal;

    forwarding::forwarded_in_order;
    forwarding::forwarded_bytes { mail: "a mail has only what its templates give" };
    forwarding::forwarded_version_with_no_schema;
    forwarding::forwarded_event_under_a_contract;
    forwarding::forwarded_event_in_a_filter_and_a_template;
    forwarding::forwarded_event_in_the_address {
        command | local | hub | till: "nothing of an event goes into its address",
    };

    upkeep::erasure;
    upkeep::pruning;
}
