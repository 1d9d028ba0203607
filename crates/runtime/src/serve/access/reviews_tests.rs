use std::future::{pending, ready};

use tokio::time::advance;

use super::*;

const TTL: Duration = Duration::from_secs(10);

async fn ask(reviews: &Reviews<usize>, question: &str, answer: usize) -> usize {
    reviews.answer(question.as_bytes(), ready(Ok((answer, TTL)))).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn an_answer_is_remembered_for_its_own_question_until_it_expires() {
    let reviews = Reviews::new();
    assert_eq!(ask(&reviews, "a", 1).await, 1);
    assert_eq!(ask(&reviews, "a", 2).await, 1);
    assert_eq!(ask(&reviews, "b", 3).await, 3);
    advance(TTL).await;
    assert_eq!(ask(&reviews, "a", 4).await, 4);
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_questions_pushes_out_the_oldest_answers() {
    let reviews = Reviews::new();
    for question in 0..2 * MAX_REMEMBERED {
        ask(&reviews, &question.to_string(), question).await;
        advance(Duration::from_millis(1)).await;
    }
    assert_eq!(reviews.answers.lock().len(), MAX_REMEMBERED);
    assert_eq!(ask(&reviews, "2000", 0).await, 2000);
}

#[tokio::test(start_paused = true)]
async fn a_review_that_hangs_is_an_error_and_is_not_remembered() {
    let reviews = Reviews::new();
    assert!(matches!(reviews.answer(b"a", pending()).await, Err(ReviewError::Timeout)));
    assert_eq!(ask(&reviews, "a", 1).await, 1);
}
