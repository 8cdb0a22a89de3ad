// An edge-preserving Markov random field for a 2D or 3D image.
//
// The difference across each link between neighbouring pixels has a uniformly boosted normal (UBN)
// density, proportional to u + normal(d | 0, s): nearly always close to 0, and now and then of any size.
// The image is flattened, and the links list its 4 (2D) or 6 (3D) neighbours, each pair once.
data {
  int<lower=1> pixels;
  vector[pixels] y;                  // the image, standardised
  vector<lower=0>[pixels] sigma;     // its noise SD, which is large where a pixel is missing

  int<lower=0> links;
  array[links] int<lower=1, upper=pixels> first;
  array[links] int<lower=1, upper=pixels> second;
  array[links] int<lower=1, upper=3> axis;
  vector<lower=0>[3] s;              // for each axis, since voxels need not be cubes
  vector<lower=0>[3] u;

  // ADVI begins with SD 1 on the unconstrained scale, which would break every link when s is small.
  // These move that beginning, and leave the model as it is.
  vector[pixels] start;
  real<lower=0> start_sd;
}
transformed data {
  // log(normal(d | 0, s) / u) = edge_cost - stiffness * d^2
  vector[links] edge_cost = -log(u[axis] .* s[axis] * sqrt(2 * pi()));
  vector[links] stiffness = 0.5 * inv_square(s[axis]);
}
parameters {
  vector<offset=start, multiplier=start_sd>[pixels] mu;  // the noise-free image
}
model {
  y ~ normal(mu, sigma);
  target += sum(log1p_exp(edge_cost - stiffness .* square(mu[first] - mu[second])));
}
