// A regression in which each response is, with probability `share`, an outlier from a uniform density.
// After Iba (ed.), The World of Bayesian Modeling (Iwanami, 2018), lecture 3.
// Predictors and response arrive centred and scaled, so the priors have no units.
functions {
  // The log density of each response if it belongs to the line. `rounding` keeps sigma above 0 when
  // points lie exactly on one.
  vector on_line(vector residual, real sigma, real rounding) {
    return -(square(residual) + square(rounding)) / (2 * square(sigma)) - log(sigma * sqrt(2 * pi()));
  }
}
data {
  int<lower=1> N;
  int<lower=1> K;
  matrix[N, K] X;                       // a column of ones, then the predictors
  vector[N] y;
  real<lower=0> width;                  // of the outliers' uniform density
  real<lower=0> rounding;               // the SD of the error with which y was recorded
  int<lower=0, upper=1> learn_share;
  real<lower=0, upper=1> given_share;   // used unless learn_share

  real<lower=0> coefficient_prior_scale;
  real<lower=0> sigma_prior_sd;
  vector<lower=0>[2] share_prior;

  // Where the dominant mode lies, and how wide it is. These set the sampler's scale, not the posterior.
  vector[K] guess;
  vector<lower=0>[K] guess_sd;

  int<lower=0, upper=1> save_probabilities;  // N values a draw: 400 MB of output for 10,000 points
}
parameters {
  vector<offset=guess, multiplier=guess_sd>[K] coefficients;
  real<lower=0> sigma;
  array[learn_share] real<lower=0, upper=1> learned_share;
}
transformed parameters {
  real share = learn_share ? learned_share[1] : given_share;
}
model {
  coefficients ~ cauchy(0, coefficient_prior_scale);
  sigma ~ normal(0, sigma_prior_sd);
  learned_share ~ beta(share_prior[1], share_prior[2]);
  target += log_sum_exp(log(share / width), log1m(share) + on_line(y - X * coefficients, sigma, rounding));
}
generated quantities {
  vector[save_probabilities ? N : 0] outlier_probability;
  if (save_probabilities) {
    outlier_probability = inv_logit(logit(share) - log(width) - on_line(y - X * coefficients, sigma, rounding));
  }
}
