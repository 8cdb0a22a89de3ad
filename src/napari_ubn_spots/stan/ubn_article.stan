// The field model as its article published it: s and the noise SD are parameters under weak priors,
// and the field is bounded by the data. `ubn_mrf.stan` explains the links.
// With `sigma` and `step` all 1, which holds for a plain 2D image, nothing is added to the article's model.
data {
  int<lower=1> pixels;
  vector[pixels] y;
  vector<lower=0>[pixels] sigma;     // each pixel's noise SD as a multiple of s_y

  int<lower=0, upper=3> axes;
  array[axes] int<lower=2> length;
  array[axes] int<lower=1> stride;
  vector<lower=0>[axes] step;        // each axis's s as a multiple of s_mu
  real<lower=0> u;
}
transformed data {
  array[axes] vector[pixels] linked;
  for (a in 1:axes)
    for (i in 1:pixels)
      linked[a, i] = ((i - 1) %/% stride[a]) % length[a] < length[a] - 1;
}
parameters {
  vector<lower=min(y), upper=max(y)>[pixels] mu;
  real<lower=0> s_mu;
  real<lower=0> s_y;
}
model {
  y ~ normal(mu, s_y * sigma);
  for (a in 1:axes) {
    int links = pixels - stride[a];
    real s = s_mu * step[a];
    vector[links] d = tail(mu, links) - head(mu, links);
    target += dot_product(head(linked[a], links),
                          log1p_exp(-log(u * s * sqrt(2 * pi())) - 0.5 * inv_square(s) * square(d)));
  }
  s_mu ~ student_t(4, 0, 1);
  s_y ~ student_t(4, 0, 1);
}
