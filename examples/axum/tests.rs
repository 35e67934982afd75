use std::sync::mpsc;
use std::thread;
use std::time::Instant;

use sealpost::SampleRequest;

use super::*;

const PAID: &str = r#"{"id":"evt_1","type":"payment_intent.succeeded","data":{"object":{"id":"pi_1","amount":4200}}}"#;
const PATIENCE: Duration = Duration::from_secs(60);

/// Serves on a runtime with one thread, so that blocking it would stop every request. The channel tells of each
/// request that the runtime takes up.
fn serve(routes: Router) -> (String, mpsc::Receiver<()>) {
    let (tell, told) = mpsc::channel();
    let routes = routes.layer(axum::middleware::map_request(move |request: Request| {
        tell.send(()).ok();
        async { request }
    }));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || runtime.block_on(async { axum::serve(listener, routes).await }));
    (url, told)
}

#[test]
fn a_payment_counts_once_and_waiting_for_the_disk_blocks_no_other_request() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::builder(folder.path().join("shop.db")).migrations([SCHEMA]).open().unwrap();
    let inbox = start_inbox(&store, Source::stripe("stripe", "whsec_test")).unwrap();
    let (url, requests) = serve(routes(&store, &inbox));

    let client = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).timeout_global(Some(PATIENCE));
    let client = client.build().new_agent();
    let takings = || client.get(format!("{url}/takings")).call().unwrap().body_mut().read_to_string().unwrap();
    let pay = |secret| {
        let mut request = SampleRequest::new(&Source::stripe("stripe", secret), PAID).sign().unwrap();
        *request.uri_mut() = format!("{url}/hooks/stripe").parse().unwrap();
        client.run(request).unwrap().status()
    };

    thread::scope(|scope| {
        let held_up = store.write(|_| {
            let payment = scope.spawn(|| pay("whsec_test"));
            requests.recv_timeout(PATIENCE).unwrap();
            (0..20).for_each(|_| assert_eq!(takings(), "0 cents\n"));
            assert!(!payment.is_finished());
            Ok(payment)
        });
        assert_eq!(held_up.unwrap().join().unwrap(), 200);
    });
    assert_eq!([pay("whsec_test"), pay("whsec_wrong")], [200, 401]);

    let started = Instant::now();
    while takings() != "4200 cents\n" {
        assert!(started.elapsed() < PATIENCE, "the payment was not recorded");
    }
}
