//! Calls to a provider's API: paced, bounded, and tried again where that can help.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use super::plan::ApiEndpoint;
use crate::client::{self, Fetcher, Timeout, retry_after};
use crate::delivery::Pacer;
use crate::event::Time;
use crate::setting::{Period, Rate};

const TRIES: u32 = 3;
const TRIES_WHEN_LIMITED: u32 = 7;
const FIRST_WAIT: Duration = Duration::from_millis(500);
/// A provider that asks for a longer pause ends the run.
const LONGEST_WAIT: Duration = Duration::from_mins(1);
const LONGEST_PAUSE: Duration = Duration::from_hours(1);

/// Says nothing of the reply's body, in which providers quote the API key.
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error(transparent)]
    Client(#[from] client::Error),
    #[error("it answered {0}{advice}", advice = advice(*.0))]
    Status(StatusCode),
    #[error("it limits the rate, and wants no call for {}", Period(*.0))]
    Paused(Duration),
    #[error("the URL is not valid")]
    Url,
}

fn advice(status: StatusCode) -> &'static str {
    match status.as_u16() {
        300..=399 => "; redirects are not followed, so check the URL",
        401 | 403 => "; check the key, and how it is sent",
        429 => "; lower reconcile.rate",
        _ => "",
    }
}

/// The route's rate, and the end of a pause that the provider asked for.
#[derive(Default)]
pub struct RateLimiter(Mutex<LimiterState>);

#[derive(Default)]
struct LimiterState {
    pacer: Pacer,
    paused_until: Option<Instant>,
}

impl RateLimiter {
    async fn wait(&self, rate: Rate) -> Result<(), CallError> {
        while let Some(until) = self.take_turn(Some(rate), Instant::now())? {
            sleep_until(until).await;
        }
        Ok(())
    }

    /// None if the turn is the caller's, else when to ask again.
    fn take_turn(&self, rate: Option<Rate>, now: Instant) -> Result<Option<Instant>, CallError> {
        let LimiterState { pacer, paused_until } = &mut *self.0.lock();
        if let Some(end) = paused_until.filter(|&end| end > now + LONGEST_WAIT) {
            return Err(CallError::Paused(end - now));
        }
        let later = pacer.next_start(rate).max(*paused_until).filter(|&turn| turn > now);
        if later.is_none() {
            pacer.started(rate, now);
        }
        Ok(later)
    }

    fn pause(&self, length: Duration) {
        let paused_until = &mut self.0.lock().paused_until;
        *paused_until = Some(Instant::now() + length.min(LONGEST_PAUSE)).max(*paused_until);
    }
}

pub struct ApiClient {
    endpoint: ApiEndpoint,
    fetcher: Fetcher,
    limiter: Arc<RateLimiter>,
}

impl ApiClient {
    pub fn new(endpoint: ApiEndpoint, limiter: Arc<RateLimiter>) -> Self {
        Self { fetcher: Fetcher::new(&endpoint.url, Timeout::Total(endpoint.timeout)), endpoint, limiter }
    }

    pub async fn job(&self, id: &str) -> Result<Bytes, CallError> {
        self.get(&self.endpoint.job(id), 1 << 20).await
    }

    pub async fn list(&self, query: &str) -> Result<Bytes, CallError> {
        self.get(&self.endpoint.list(query), 16 << 20).await
    }

    async fn get(&self, target: &str, limit: usize) -> Result<Bytes, CallError> {
        let mut tries = 0;
        loop {
            self.limiter.wait(self.endpoint.rate).await?;
            let wait = (FIRST_WAIT * (1 << tries)).mul_f64(0.75 + fastrand::f64() / 2.0);
            tries += 1;
            let request = get(target, &self.endpoint.headers)?;
            let (error, most_tries) = match self.fetcher.fetch(request, limit).await {
                Ok(reply) if reply.status().is_success() => return Ok(reply.into_body()),
                Ok(reply) => {
                    let asked = retry_after(reply.headers(), Time::now);
                    if is_limited(&reply) || asked.is_some() {
                        self.limiter.pause(asked.unwrap_or(wait));
                    }
                    (CallError::Status(reply.status()), most_tries(&reply))
                }
                Err(error @ client::Error::TooLarge(_)) => (error.into(), 1),
                Err(error) => (error.into(), TRIES),
            };
            if tries >= most_tries {
                return Err(error);
            }
            sleep(wait).await;
        }
    }
}

pub fn get(target: &str, headers: &HeaderMap) -> Result<Request<Bytes>, CallError> {
    let mut request = Request::get(target).body(Bytes::new()).map_err(|_| CallError::Url)?;
    request.headers_mut().clone_from(headers);
    Ok(request)
}

/// Stripe also says so with a 400.
fn is_limited(reply: &Response<Bytes>) -> bool {
    let body = || serde_json::from_slice::<serde_json::Value>(reply.body());
    reply.status() == StatusCode::TOO_MANY_REQUESTS
        || reply.status() == StatusCode::BAD_REQUEST && body().is_ok_and(|body| body["error"]["code"] == "rate_limit")
}

fn most_tries(reply: &Response<Bytes>) -> u32 {
    match (reply.headers().get("stripe-should-retry").map(HeaderValue::as_bytes), reply.status().as_u16()) {
        _ if is_limited(reply) => TRIES_WHEN_LIMITED,
        (Some(b"false"), _) => 1,
        (Some(b"true"), _) | (_, 408 | 409 | 500..) => TRIES,
        _ => 1,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn calls_keep_their_gap_and_the_providers_pause() {
        let limiter = RateLimiter::default();
        let rate = "10/s".parse().unwrap();
        let start = Instant::now();
        for _ in 0..11 {
            limiter.wait(rate).await.unwrap();
        }
        assert_eq!(start.elapsed(), Duration::from_secs(1));
        limiter.pause(Duration::from_secs(30));
        limiter.wait(rate).await.unwrap();
        assert_eq!(start.elapsed(), Duration::from_secs(31));
        limiter.pause(Duration::MAX);
        assert!(matches!(limiter.wait(rate).await, Err(CallError::Paused(LONGEST_PAUSE))));
    }
}
